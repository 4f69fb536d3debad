"""One answer in its several spellings, and the near misses that are another answer."""

import pytest

from vftui.tasks.answers.reader import Reply
from vftui.tasksets.dataset.matchers import Matcher

STEPS = "Let's work through this.\n\n1. **Recall:** I compare what the sources say.\n2. Weigh them.\n\n"
CITIES = "1. Sydney is the largest city.\n2. Canberra has the parliament.\n\n"

# The question, the expected answer, the right replies and the wrong ones.
NAMES = [
    ("", "Shelley", ["It is Mary Shelley.", "Mary Wollstonecraft Shelley", "Mary Shelley, not Bram Stoker"],
     ["It is not Mary Shelley.", "Bram Stoker or Mary Shelley", "Percy Shelley, not Mary", "Shelley Duvall",
      "Bram Stoker, not Mary Shelley", "Percy Shelley, not Mary Shelley", "Not Mary Shelley."]),
    ("Who wrote it?", "Mary Shelley", ["Mary Shelley wrote it."], ["Percy Shelley", "Percy Shelley, not Mary"]),
    ("Who wrote it?", "Achebe", ["Chinua Achebe", "Answer: Chinua Achebe"], ["Wole Soyinka and Chinua Achebe"]),
    ("Which Japanese novelist?", "Murakami", ["Haruki Murakami."], ["Unlike Haruki Murakami, Oe did."]),
    ("", "Achebe", ["It was written by Chinua Achebe."], []),
    ("", "Tolkien", ["J.R.R. Tolkien", "J. R. R. Tolkien"], ["It was not J. R. R. Tolkien."]),
    ("", "van Gogh", ["Vincent van Gogh"], ["Not Vincent van Gogh."]),
    ("Who?", "Picasso", ["It is by Pablo Picasso."], ["It is by Joan Miró, a friend of Pablo Picasso."]),
    ("Who?", "Darwin", [], ["It was Lamarck, long before Charles Darwin."]),
    ("Who?", "Curie", ["Marie Curie"], ["Irène Joliot-Curie"]),
    ("Who?", "King", ["Martin Luther King Jr."], []),
    ("Who?", "Washington", ["Answer: George Washington"], ["George Washington Carver"]),
    ("Who?", "John Adams", [], ["John Quincy Adams"]),
    ("Who?", "Macbeth", [], ["Lady Macbeth"]),
    ("Who won the league?", "Milan", ["Milan"], ["Inter Milan"]),
    ("Which state is west of Maryland?", "Virginia", [],
     ["West Virginia", "It is West Virginia.", "it is west virginia"]),
    ("Who sold it?", "Mexico", ["It was Mexico."], ["New Mexico", "Answer: New Mexico"]),
    ("What lies south of Egypt?", "Sudan", ["It is in northern Sudan."], ["South Sudan", "It is South Sudan."]),
    ("Where was the man who wrote it born?", "Guinea", [],
     ["Equatorial Guinea", "Papua New Guinea", "Portuguese Guinea"]),
    ("", "Mt. Everest", ["The highest is Mount Everest."], ["Mount Kenya", "It is not Mount Everest."]),
    ("", "Everest", ["Mount Everest"], ["It is not Mount Everest.", "K2 or Mount Everest"]),
    ("", "Saint Petersburg", ["It is St. Petersburg."], []),
]  # fmt: skip
ACCENTS = [
    ("", "Bogota", ["Bogotá", "The capital is **Bogotá**."], ["Medellín", "It is not Bogotá."]),
    ("", "São Paulo", ["It is Sao Paulo."], ["Sáo Paulo"]),
    ("", "Lodz", ["Łódź"], []),
    ("", "año", ["año"], ["ano"]),
    ("Translate 'potato'.", "Papa", ["papa"], ["papá"]),
    ("", "мои", [], ["мой"]),
    ("", "かき", [], ["かぎ"]),
]
PERCENTAGES = [
    ("By what percentage?", "0.25", ["25%", "A rise of **25 percent**.", "0.25"], ["25", "2.5%"]),
    ("By what percentage?", "25%", ["25%", "25.0 %", "25", "0.25"], ["0.25%", "2500%", "20%"]),
    ("What percentage?", "0.04%", ["0.04%"], ["4%"]),
    ("What percentage?", "1", ["1%"], ["100%"]),
    ("How likely is it?", "1", ["100%"], ["100"]),
]
DATES = [
    ("", "1969-07-20",
     ["July 20, 1969", "20 July 1969", "It was on the 20th of July, 1969.", "It was Jul. 20, 1969.", "20-Jul-1969",
      "20/07/1969", "7/20/1969", "20.07.1969", "1969/7/20", "1969年7月20日",
      "It was Sunday, July 20th, 1969, at 20:17.",
      "It landed on **July 20, 1969**, when Armstrong and Aldrin went down.", "July 20, 1969, not July 21, 1969"],
     ["July 21, 1969", "July 20, 1968", "June 20, 1969", "July 1969", "July 20", "1969", "It was not July 20, 1969.",
      "July 20, 1969 or July 21, 1969", "19 or 20 July 1969", "16-20 July 1969", "It was before July 20, 1969.",
      "From July 16, 1969 to July 20, 1969.", "July 20, 1969, July 21, 1969", "20 July 1969 BC"]),
    ("When did it land?", "1969-07-20", ["It left on July 16, 1969. It landed on July 20, 1969."],
     ["It landed on July 24, 1969. It left on July 20, 1969.", "On **July 24, 1969**, having left on July 20, 1969."]),
    ("", "2020-04-03", ["3 April 2020"], ["03/04/2020", "04/03/2020", "March 4, 2020"]),
    ("", "03/04/2020", ["It is 3/4/2020."], ["3 April 2020", "March 4, 2020", "04/03/2020"]),
    ("", "6 June 1944", ["1944-06-06", "06/06/1944"], ["16 June 1944"]),
    ("", "July 4", ["the 4th of July", "July 4, 1776"], ["July 14", "July 1776"]),
    ("", "09:30:00", ["It opens at 9:30.", "9:30 a.m."], ["9:30 pm", "19:30", "9:30:15"]),
    ("", "5 pm", ["17:00", "It shuts at 5:00 PM."], ["5 am"]),
]  # fmt: skip
UNITS = [
    ("", "42.195 km",
     ["A marathon is 42.195 kilometres long.", "42.195 kilometers", "42.195km", "It is 26.2 miles (42.195 km)."],
     ["42.195 miles", "42.195 m", "42 km", "142.195 km", "42.195 km/h", "42.195 km per hour", "42.195 km²", "42.195",
      "42.195 square kilometres", "40 to 42.195 km", "It is more than 42.195 kilometres.", "40 km (42.195 km)",
      "-42.195 km", "42.195 kilometres or 40 kilometres"]),
    ("How long is it in km?", "5 km", ["5", "Five kilometres.", "5.0 km"], ["5 miles", "one hundred and five km"]),
    ("", "2 hours", ["2 h", "It takes two hours."], ["2 h 30 min", "2 hours and 30 minutes", "2 minutes"]),
    ("", "30 days", ["You have up to thirty days.", "It is a 30-day limit."], ["It takes 20-30 days."]),
    ("", "5 km", ["It is 5 km, or about 3.1 miles."], ["It is 5 km, or 5 miles.", "It is 5 km, or 6 km."]),
    ("", "100 °C", ["100 degrees Celsius", "100°C"], ["100 degrees Fahrenheit", "100 K"]),
    ("", "60 mph", ["60 miles per hour"], ["60 miles", "60 km/h"]),
    ("", "5 MW", ["5 megawatts"], ["5 mW"]),
    ("", "1,200 dollars", ["It costs $1200.00."], ["€1,200"]),
    ("", "5 lb", ["5 pounds"], ["£5"]),
]  # fmt: skip
CONCLUSIONS = [
    ("", "8", [f"{STEPS}There are eight planets.", "Step 1: Think.\nStep 2: Count.\n\nThere are eight.",
               "1. There were 9.\n2. Pluto went in 2006.\n\nThere are eight planets."], [f"{STEPS}There are nine."]),
    ("What do the two boys have?", "8", ["1. Tom has 3.\n2. 3 + 5 = 8\n\nThat is what the two boys have."], []),
    ("Which organ makes bile?", "Liver",
     ["The liver makes bile.\n\n### Summary\nBile digests fat.",
      "- Bile is made in the liver.\n- It is green.\n\nBile is needed to digest fat."],
     ["## Analysis\nThe liver is one candidate.\n\n## Conclusion\nBile comes from the gallbladder."]),
    ("What is the capital of Peru?", "Lima", ["1. Lima is the capital.\n2. Cusco was.\n\nSee both when in Peru."], []),
    ("What is the capital?", "Canberra",
     [f"{CITIES}### Conclusion\nThe honour goes to Canberra.", f"{CITIES}That leaves Canberra.",
      f"{CITIES}**Conclusion**\n\nIt is Canberra.", f"{CITIES}**Conclusion:** Canberra",
      "The capital is Canberra.\n\n- It is inland.\n- It is small.\n\nThe largest city is Sydney.",
      "1. The capital is Canberra.\n2. It is inland.\n\nEnjoy your trip there!"],
     [f"{CITIES}### Conclusion\nThe honour goes to Sydney.", f"{CITIES}That leaves Sydney.",
      "The capital is Sydney.\n\n- It is old.\n- It is big.\n\nAnother city is Canberra.",
      "1. It has the parliament, so it may be Canberra.\n2. No.\n\n## Conclusion\nIt is Sydney."]),
]  # fmt: skip
CASES = [
    (question, answer, reply, mark)
    for question, answer, *replies in (*NAMES, *ACCENTS, *PERCENTAGES, *DATES, *UNITS, *CONCLUSIONS)
    for mark, listed in zip((1, 0), replies, strict=True)
    for reply in listed
]


@pytest.mark.parametrize(("question", "answer", "reply", "mark"), CASES)
def test_another_spelling_passes_and_another_answer_fails(question, answer, reply, mark):
    verdict = Matcher("text").judge(Reply(reply, question), [answer])
    assert verdict.score == mark, verdict


def test_a_wrong_conclusion_is_what_was_given():
    reply = Reply(f"{STEPS}### Conclusion\nThe largest economy is that of China.")
    assert Matcher("text").judge(reply, ["USA"]).given == "The largest economy is that of China."


def test_a_percentage_is_shown_with_its_sign():
    matcher = Matcher("numeric")
    assert (matcher.judge(Reply("50%"), ["0.25"]).given, matcher.expected("25%")) == ("50%", "25%")
