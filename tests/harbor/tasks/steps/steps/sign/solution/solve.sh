#!/bin/sh
echo "$(cat name.txt) $(whoami)" >> letter.txt
