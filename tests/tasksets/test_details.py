"""A number that is followed by details is the answer, and one that is followed by working is not."""

import json
from collections import Counter
from pathlib import Path

import pytest

from vftui.tasks.answers.reader import Reply
from vftui.tasksets.dataset.matchers import Matcher

REPLIES = {
    ("What does the monthly parking space cost?", "$50"): [
        "It costs $50. That makes $600 a year.",
        "A parking space costs $50 per month. Visitors can park free for up to 2 hours.",
        "The monthly parking space costs $50. Payment is due on the 1st of each month.",
        "Parking is $50 a month.\n\nCovered spaces are available for $75.",
        "It's $50 per month, billed with your rent. You need to give 30 days' notice to cancel.",
        "The old price was $40. It now costs $50.",
        "The space used to cost $40. Since March it costs $50.",
        "The base rate is $40. Tax adds $10. You pay $50.",
        "The space costs $40. With the $10 service fee, it comes to $50.",
        "The space costs $600 a year. That is $50 a month.",
    ],
    ("How many days' notice must a tenant give before moving out?", "30"): [
        "A tenant must give 30 days' notice. For leases longer than 12 months, check the renewal clause.",
        "Tenants must give 30 days' written notice before moving out. The deposit is returned within 14 days.",
        "30 days. Notice given after the 5th counts from the next month.",
        "You need to give 30 days' notice. Some states require 60.",
        "The standard notice period is 30 days. Your deposit will then be returned within 21 days.",
        "Landlords must give 60 days. A tenant must give 30 days' notice.",
    ],
    ("How many bones are in the adult human body?", "206"): [
        "The adult human body has 206 bones. Babies are born with about 270.",
        "There are 206 bones in the adult human body. The hands and feet alone contain 106 of them.",
        "An adult has 206 bones. The smallest, the stapes, is just 3 mm long.",
        "Babies are born with about 270 bones. Many fuse, leaving 206.",
        "Babies have 270 bones. An adult has 206.",
        "Adults have 206 bones:\n\n- Axial skeleton: 80\n- Appendicular skeleton: 126",
        "An adult has 206 bones, down from about 270 at birth.",
        "Adults have 206 bones, compared with 270 in newborns.",
        "Babies have 270 bones, but adults have 206.",
        "There are 206 bones, including 26 in each foot.",
        "The adult body has 206 bones, 80 of them in the axial skeleton.",
    ],
    ("In what year did the Berlin Wall fall?", "1989"): [
        "The Berlin Wall fell in 1989. Germany was reunified in 1990.",
        "The Berlin Wall fell on 9 November 1989. It had stood for 28 years.",
        "It was built in 1961. It fell in 1989.",
        "It fell in 1989, after 28 years.",
        "The Berlin Wall fell in 1989, 28 years after it was built.",
        "Built in 1961, the wall fell in 1989.",
        "The wall fell on November 9, 1989.",
        "The wall fell in 1989, and Germany reunified in 1990.",
    ],
    ("What is the boiling point of water in degrees Celsius?", "100"): [
        "Water boils at 100 degrees Celsius. At 2,000 m altitude, it boils at about 93.",
        "The boiling point of water is 100 °C. That's 212 °F.",
        "The boiling point of water is 100°C at sea level. In Fahrenheit this is 212°F.",
        "The boiling point of water is 212 °F. In Celsius, that is 100 degrees.",
        "Water boils at 100 °C at 1 atm.",
        "Water boils at 100 °C (212 °F).",
        "Water boils at 100 °C, or 212 °F.",
        "At 1 atmosphere, water boils at 100 degrees.",
    ],
    ("Rent is $1,200 a month. The late fee is 5% of the rent. What is the late fee?", "60"): [
        "The late fee is $60. With the rent, you would owe $1,260.",
        "The late fee is 5%. On $1,200, that comes to $60.",
        "The late fee is $60. It applies after a 3-day grace period.",
        "The rent is $1,200. Five percent of that is $60.",
        "The late fee is 0.05 of the rent. That gives $60.",
    ],
    ("Tom has 12 apples and buys twice as many. He eats 4. How many apples does Tom have?", "32"): [
        "Tom buys 24 apples. Now he has 36. After eating 4 he has 32.",
        "Tom has 36 apples. After he eats 4, 32 remain.",
        "Tom has 36 apples after buying. He eats 4, leaving 32.",
        "Tom has 32 apples. He bought 24 of them.",
    ],
    ("How many players are on a football team on the pitch?", "11"): [
        "A football team has 11 players on the pitch. Up to 5 substitutes may be used.",
        "Each team fields 11 players. One is the goalkeeper and the other 10 are outfield players.",
    ],
    ("What is the late fee?", "$50"): [
        "The late fee is $50, charged after the 5th of the month.",
        "The late fee is $50 if rent is more than 5 days late.",
        "A late fee of $50 applies after 5 days.",
        "The late fee is $50, plus $5 for each further day.",
        "The late fee is $50 for payments made after day 5.",
        "After a 5-day grace period, the late fee is $50.",
        "You'll be charged $50 once the rent is 5 days overdue.",
        "The late fee is $50, and it must be paid within 10 days.",
        "The late fee is $50 under section 4.2 of the lease.",
        "According to clause 7, it is $50.",
        "The late fee rose from $40 to $50.",
        "The late fee is $50, due by the 10th.",
        "It's $50 when you pay 3 or more days late.",
    ],
    ("How many days' notice must a tenant give?", "30"): [
        "A tenant must give 30 days' notice, and the deposit is returned within 14 days.",
        "Tenants need to give 30 days' notice for a 12-month lease.",
        "Tenants must give 30 days' notice before the 1st of the month.",
        "For a 12-month lease, the notice is 30 days.",
        "You must give 30 days' notice or pay a $200 fee.",
        "Give 30 days' notice using form 12B.",
    ],
    ("How many pets may a tenant keep?", "2"): [
        "Tenants may keep up to 2 pets, each under 40 lbs.",
        "You may keep 2 pets with a $300 deposit.",
        "Up to two pets are allowed, with a $300 deposit for each.",
        "You may keep two pets. The pet rent is $35 a month.",
        "Tenants can keep 2 pets weighing less than 25 kg.",
    ],
    ("Rent is $1,200. What is a 5% increase in dollars?", "60"): [
        "5% of $1,200 is $60.",
    ],
    ("What is the maximum daily dose of paracetamol for an adult, in grams?", "4"): [
        "The maximum daily dose is 4 g, taken as no more than 1 g every 6 hours.",
        "Adults should not exceed 4 grams in 24 hours.",
        "Up to 4 g per day. For people under 50 kg the limit is lower.",
        "A single dose is 1 g. The daily maximum is 4 g.",
        "Take 1 g up to 4 times a day, so 4 g in total.",
    ],
    ("Which port does HTTPS use by default?", "443"): [
        "HTTPS uses port 443 by default, while HTTP uses port 80.",
        "HTTP uses port 80. HTTPS uses port 443.",
        "Plain HTTP is on 80, and HTTPS is on 443.",
        "The default is port 443. Some servers also listen on 8443.",
        "Port 443. It runs over TLS 1.2 or 1.3.",
        "Unlike HTTP on port 80, it uses 443.",
    ],
    ("How many days of annual leave do full-time staff get?", "25"): [
        "Full-time staff get 25 days of annual leave, plus 8 bank holidays.",
        "Full-time employees are entitled to 25 days a year. This rises to 28 after 5 years of service.",
        "Part-time staff get 12 days. Full-time staff get 25.",
        "Great question! You get 25 days, and you can carry over 5 into the next year.",
        "Under the 2024 policy, full-time staff receive 25 days.",
        "The 2024 handbook gives full-time staff 25 days.",
        "Section 3 says that it is 25 days.",
        "Staff working 40 hours a week get 25 days.",
        "There are 2 tiers. Full-time staff get 25 days.",
        "Here is the breakdown:\n\n- Full-time: 25 days\n- Part-time: 12 days",
        "Here is the breakdown:\n\n- Part-time: 12 days\n- Full-time: 25 days",
    ],
    ("What is the atomic number of iron?", "26"): [
        "Iron has atomic number 26 and an atomic mass of about 55.85.",
        "The atomic number of iron is 26. It sits in group 8, period 4.",
        "Iron is in group 8. Its atomic number is 26.",
        "Iron, a group 8 metal, has 26 protons.",
        "Iron is a transition metal in period 4 with 26 protons.",
    ],
    ("Policy: The deposit is $500. Pets cost $35 a month. Notice is 30 days. How much is the deposit?", "500"): [
        "The deposit is $500. Pets cost an extra $35 a month.",
        "According to the policy, the deposit is $500, and notice is 30 days.",
    ],
    ("When did World War II end?", "1945"): [
        "World War II ended in 1945, six years after it began in 1939.",
        "It began in 1939 and ended in 1945.",
        "The war ended on 2 September 1945. Germany had surrendered on 8 May.",
        "The war lasted from 1939 to 1945.",
    ],
    ("What is the VAT rate in the UK?", "20%"): [
        "The standard VAT rate in the UK is 20%. A reduced rate of 5% applies to home energy.",
        "It is 20%, and has been since 2011.",
        "VAT rose to 20% in January 2011.",
        "In 2011 it went up from 17.5% to 20%.",
        "It was 17.5% until 2011 and is now 20%.",
    ],
    ("How many minutes are in a day?", "1440"): [
        "A day has 24 hours. Each hour has 60 minutes. A day has 1,440 minutes.",
        "There are 24 hours in a day and 60 minutes in an hour, which gives 1,440 minutes.",
        "There are 1,440 minutes in a day: 24 hours of 60 minutes each.",
        "An hour has 60 minutes and a day has 24 hours. Multiplying them, we get 1,440.",
        "There are 1,440 minutes in a day. That's 86,400 seconds.",
    ],
    ("How many legs do three spiders have?", "24"): [
        "A spider has 8 legs. Three spiders have 24.",
        "Spiders have 8 legs, so three have 24.",
        "Each spider has 8 legs, for a total of 24.",
    ],
    ("Wie viele Bundesländer hat Deutschland?", "16"): [
        "Deutschland hat 16 Bundesländer. Davon sind 3 Stadtstaaten.",
        "Seit 1990 hat Deutschland 16 Bundesländer.",
    ],
    ("How much is the late fee?", "75"): [
        "Answer: The late fee is $75.00, charged once the 5-day grace period ends.",
        "The late fee is **$75**. It is due within **5 days**.",
        "It is $70. Sorry, I meant $75.",
        "The late fee is $75. It went up by 2e999999999 and 3e999999999.",
    ],
    ("Rent is $1,500 and I move in on June 21. What is my prorated rent?", "500"): [
        "It is $500.\n\nAnswer: The daily rate is $1,500 ÷ 30 = $50. Your prorated rent comes to $500.",
    ],
    ("In what year did the Titanic sink?", "1912"): [
        "The Titanic was launched in 1911 and went down in 1912.",
        "The Titanic sank on 15 April 1912. The wreck was found in 1985.",
    ],
    ("What is the late fee on the rent?", "$50"): [
        "The grace period is 5 days, and the penalty is $50.",
        "The late fee is $25. Apologies, I misread that. The policy says $50.",
    ],
    ("What is the freezing point of water in Fahrenheit?", "32"): ["Water freezes at 0°C, or 32°F."],
    ("How many players are on a soccer team?", "11"): ["A team has 10 outfield players and a keeper, for 11 in all."],
    ("Returns cost $5. What do I get back on a $40 item?", "$35"): ["You get $35 back. It may take 7 days to arrive."],
    ("What is the simple interest on $5,000 at 4% for 3 years?", "$600"): [
        "The interest is $600, making the total balance $5,600.",
        "**Simple interest: $600**\n\n**Total amount: $5,600**",
    ],
    ("A class has 30 students and 60% are girls. How many are boys?", "12"): ["There are 12 boys and 18 girls."],
}  # fmt: skip


@pytest.mark.parametrize(
    ("question", "answer", "reply"),
    [(*asked, reply) for asked, replies in REPLIES.items() for reply in replies],
)
def test_the_number_that_answers_the_question_is_the_one_given(question, answer, reply):
    verdict = Matcher("numeric").judge(Reply(reply, question), [answer])
    assert verdict.score == 1, verdict


@pytest.mark.parametrize(
    "reply",
    [
        "The late fee is $75, up from $50.",
        "The late fee is $25, rising to $50 after 10 days.",
        "It is $75. A bounced payment costs $50.",
    ],
)
def test_a_detail_does_not_pass_for_the_answer(reply):
    verdict = Matcher("numeric").judge(Reply(reply, "What is the late fee?"), ["$50"])
    assert (verdict.score, verdict.given) in {(0, "75"), (0, "25")}


@pytest.mark.parametrize(
    "reply", ["The late fee is $40 or $50, due in 5 days.", "The fee is between 40 and 50."]
)
def test_two_numbers_that_are_offered_are_no_answer(reply):
    assert Matcher("numeric").judge(Reply(reply, "What is the late fee?"), ["$40"]).given is None


@pytest.mark.parametrize("reply", ["FİRST", "The fırst of May", "ſix", "sıx", "5 mıllion", "Yeſ"])
@pytest.mark.parametrize("answer", ["1st", "7", "No"])
def test_a_letter_that_only_folds_to_an_english_one_is_no_error(answer, reply):
    assert Matcher("text").judge(Reply(reply, "Which?"), [answer]).score == 0


def test_the_manuals_figures_for_model_written_replies_hold():
    lines = (Path(__file__).parents[1] / "cases/model-written-replies.jsonl").read_text("utf-8").splitlines()
    marks = Counter(
        (
            case["is_right"],
            Matcher("text").judge(Reply(case["reply"], case["question"]), [case["answer"]]).score,
        )
        for case in map(json.loads, lines)
    )
    assert marks == {(True, 1): 151, (True, 0): 18, (False, 0): 68, (False, 1): 3}
