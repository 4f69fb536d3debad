echo yours >> name.txt
