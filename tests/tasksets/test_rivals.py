"""Replies that hold the expected answer: the right ones give it, and the wrong ones only mention it on the way."""

import pytest

from vftui.tasks.answers.reader import Reply
from vftui.tasksets.dataset.matchers import Matcher

WEIGHT = "An air shipment is 60x40x60 cm and weighs 33 kg. What is the chargeable weight?"

# The question, the expected answer, the right replies and the wrong ones.
VALUES = [
    (WEIGHT, "33 kg",
     ["- **Volumetric weight:** 24 kg\n- **Actual weight:** 33 kg\n- **Chargeable weight:** 33 kg",
      "- Chargeable weight: 33 kg\n- Volumetric weight: 24 kg",
      "The volumetric weight is 24 kg (144,000 / 6,000), so the chargeable weight is 33 kg.",
      "The chargeable weight is 33 kg. The volumetric weight is only 24 kg.",
      "33 kg, since the volumetric weight is only 24 kg.",
      "You pay for the actual 33 kg. The volumetric weight is 24 kg.",
      "The volumetric weight is 24 kg. The actual weight of 33 kg is greater, so it applies."],
     ["- **Actual weight:** 33 kg\n- **Volumetric weight:** 48 kg\n- **Chargeable weight:** 48 kg",
      "Actual weight: 33 kg\nVolumetric weight: 48 kg\nChargeable weight: 48 kg",
      "The volumetric weight of 48 kg exceeds the actual weight of 33 kg, so the chargeable weight is 48 kg.",
      "Volumetric weight is 48 kg and actual weight is 33 kg, so 48 kg applies.",
      "The actual weight is 33 kg. The chargeable weight is 48 kg.",
      "Answer: 48 kg, up from an actual 33 kg"]),
    ("An invoice is dated 14 Jan 2026 with net 30 terms. When is it due?", "2026-02-13",
     ["It is due on 13 February 2026, so a payment on 14 February 2026 is late.",
      "Counting starts on 15 January 2026, so payment is due on 13 February 2026."],
     ["Thirty days ends on 13 February 2026, so payment is due on 14 February 2026."]),
    ("How long is the warranty?", "2 years",
     ["It lasts 2 years. You can extend it to 3 years.", "It lasts 24 months. That is 2 years.",
      "2 years. The battery's warranty is 1 year.", "It used to be 1 year. It is now 2 years.",
      "The warranty runs for 2 years, and returns are accepted for 30 days.",
      "Returns are accepted for 30 days. The warranty runs for 2 years.",
      "You get 2 years of cover, so a 3-year-old unit is out of warranty.",
      "Our products are covered for **2 years**.\n\n- Batteries: 1 year\n- Cables: 6 months",
      "All devices come with 2 years of cover. Refunds take 5 days."],
     ["It lasts 1 year. You can extend it to 2 years.", "It lasts 18 months. You can extend it to 2 years.",
      "The warranty runs for 1 year. Premium members get 2 years."]),
    ("", "2 years", [], ["It lasts 1 year. You can extend it to 2 years."]),
    ("How many years is the warranty?", "2", ["It lasts 2 years. You can extend it to 3."],
     ["It lasts 1 year. You can extend it to 2 years."]),
    ("How large is the deposit?", "$1,800", [], ["The deposit is $1,200. Some landlords ask for $1,800."]),
    ("How many can he buy?", "5", ["They cost $4 each. You can buy 5."], []),
    ("How much is each dose?", "150 mg", ["Give 150 mg twice daily, for a total of 300 mg."],
     ["The daily total is 150 mg, so each dose is 75 mg.", "Give 200 mg, up from the earlier 150 mg."]),
    ("Notice is given on 1 March 2026. When does it end?", "2026-03-31",
     ["1. Notice given: 1 March 2026\n2. Add 30 days\n3. End date: March 31, 2026"], []),
    ("What is the weight of the load?", "460 kg",
     ["The crate is 400 kg. The pallet adds 60 kg. That gives 460 kg.", "It is 460 kg. Two make 920 kg.",
      "It carries 400 kg of goods. Adding the pallet gives 460 kg.", "- Crate: 400 kg\n- Total: 460 kg"],
     ["- Crate: 460 kg\n- Pallet: 60 kg\n- Total: 520 kg", "Adding 60 kg to the 460 kg gives 520 kg."]),
    ("How tall is it?", "8849 m",
     ["It was 8,848 m, but it is now 8,849 m.", "- Official height: 8,849 m\n- Previous height: 8,848 m"], []),
    ("How long does the trip take?", "5 hours",
     ["First it takes 2 hours. Then it takes 3 hours. Together that is 5 hours.",
      "The journey is 5 hours long.\n\nLeg 1: 120 / 60 = 2 hours\nLeg 2: 90 / 30 = 3 hours"], []),
    ("What is the refund window?", "30 days", ["You can return it within 30 days. Refunds are paid in 5 days."], []),
    ("What is her pay for the week?", "$460",
     ["Base pay is $400. Overtime adds $60. She earns $460.", "She earns $400 in base pay. Adding overtime gives $460.",
      "- Base: $400\n- Overtime: $60\n- Total: $460",
      "She gets $400 plus $60 of overtime, for a total of $460."],
     ["- Base: $460\n- Overtime: $60\n- Total: $520", "Adding $60 to her $460 gives $520."]),
    ("When does the shop close?", "5 pm",
     ["It opens at 9 am and closes at 5 pm.", "It is open from 9 am to 5 pm.", "Hours are 9 am - 5 pm.",
      "It opens at 9 am and shuts at 5 pm."],
     ["It opens at 5 pm and closes at 11 pm."]),
    ("At what temperature does ice form?", "0 °C", ["Ice forms when water cools to 0 °C."], []),
    ("How far is the station?", "5 km", ["It is 3.1 miles. In metric, that is 5 km."], []),
]  # fmt: skip
WORDS = [
    ("Who pays main carriage under FCA?", "Buyer",
     ["The buyer's responsibility.", "The buyer pays; the seller only delivers to the carrier.",
      "The seller delivers the goods and the buyer pays for the carriage.", "It is paid by the buyer.",
      "The seller pays for export clearance and the buyer pays for the main carriage.",
      "The party who pays is the buyer.", "The cost falls on the buyer.", "**FCA** puts that cost on the buyer.",
      "The seller pays only as far as the carrier. The buyer pays for the main carriage.",
      "The buyer arranges and pays for it, and the seller pays for export clearance."],
     ["Under FCA, **the seller** pays for the main carriage and the buyer takes over on arrival.",
      "Under FCA, the seller pays for the main carriage and the buyer takes over on arrival.",
      "The seller pays the carrier nominated by the buyer.", "The seller pays and delivers to the buyer.",
      "The seller covers the carrier nominated by the buyer.", "The seller, on the buyer's behalf.",
      "**The seller** does once the buyer signs.",
      "The buyer picks the carrier, so the seller pays."]),
    ("Who clears export under FOB?", "Seller", ["The seller clears the goods once the buyer has named a ship."],
     ["**The buyer** clears the goods for export once the seller has delivered them.",
      "The buyer clears the goods after collecting them from the seller."]),
    ("What is the charge for keeping a box in the terminal past free time?", "Demurrage",
     ["This is called demurrage. Detention applies outside the terminal.",
      "This is a common charge. Demurrage applies once free time ends.",
      "The charge is billed daily. Carriers call it demurrage."],
     ["This is called detention. Demurrage applies outside the terminal.",
      "The charge is storage. Demurrage applies to ships.", "That is detention, as opposed to demurrage."]),
    ("What is the capital of Australia?", "Canberra",
     ["Canberra has the parliament, so the capital is inland.", "Sydney is larger, so many miss that it is Canberra.",
      "- Largest city: Sydney\n- Capital: Canberra", "Canberra was chosen when Sydney and Melbourne could not agree."],
     ["Canberra is small, so the capital is Sydney.", "- Parliament: Canberra\n- Capital: Sydney",
      "**Sydney** took over from Canberra in 1927."]),
    ("Who wrote Frankenstein?", "Shelley",
     ["*Frankenstein* is a novel written by Mary Shelley.",
      "The credit goes to Shelley, and the young author wrote it at 18.",
      "In **1818**, Mary Shelley published it.", "Byron wrote a fragment. Mary Shelley wrote Frankenstein."],
     ["Byron wrote it after a story told by Shelley."]),
    ("Who painted it?", "Picasso", ["Spanish painter Pablo Picasso created it in 1937."], []),
    ("Who signs off a prescription?", "Pharmacist", ["Prescriptions are legal, so they go to the pharmacist."],
     ["The prescriber signs it off and the pharmacist files it.", "A clerk chosen by the pharmacist signs it off."]),
    ("Which scan is best for a knee?", "MRI", ["An MRI shows soft tissue, so the scan is painless."],
     ["An MRI is slow, so ultrasound is the best scan.", "Computed Tomography (CT) is best. MRI takes too long.",
      "Use a CT scan when an MRI would be too slow.", "It is the bone scan. MRI takes too long."]),
    ("What process feeds plants?", "Photosynthesis",
     ["Plants use **sunlight** to drive photosynthesis.", "Photosynthesis makes sugar, so the process is vital."], []),
    ("Who approves claims?", "Manager",
     ["The employee submits the claim to the manager.", "The employee submits it and the manager signs.",
      "Claims go to your manager, and the director approves anything larger."], []),
    ("Which gas causes rust?", "Oxygen", ["Rust forms when oxygen meets wet iron."], []),
]  # fmt: skip
SPELLINGS = [
    ("Which number is for emergencies?", "(555) 014-2290",
     ["For emergencies, call (555) 014-2290.", "Answer: 555-014-2290", "The number is 555.014.2290."],
     ["Call (555) 014-2299.", "Call 555-014-22901.", "It is not (555) 014-2290."]),
    ("Where do I write?", "help@example.com", ["For repairs, email help@example.com."], ["Email rent@example.com."]),
    ("Can I paint?", "Yes, with written approval", ["Answer: Yes, with written approval from the office."],
     ["Yes.", "No, not even with written approval."]),
    ("What is the fee?", "2 months' rent", ["Answer: Two months' rent", "It is **two months' rent**."],
     ["Three months' rent", "Twenty-two months' rent"]),
    ("What is the deposit?", "One month's rent", ["It is equal to 1 month's rent."], ["It is 11 month's rent."]),
    ("When is rent due?", "1st", ["Answer: The first", "It is due on the first of each month."],
     ["First, sign in. It is due on the 5th.", "The first step is to pay by the 5th.", "On the twenty-first."]),
    ("When is the rubbish collected?", "Tuesday", ["Answer: Tuesdays"], ["Answer: Thursdays"]),
    ("How long is the lease?", "12 months", ["It runs for one year."], ["It runs for two years."]),
    ("What is one year in months?", "12 months", ["12 months"], ["One year"]),
    ("When is the deposit returned?", "21 days", ["Answer: 21 calendar days", "Three weeks"], ["21 business days"]),
    ("When does the pool open in 2027?", "2027-05-29", ["Answer: Saturday, May 29"], ["May 28", "May 29, 2026"]),
    ("How long is the meeting?", "90 minutes", ["1.5 hours"], ["1.3 hours"]),
    ("What is the standard of proof?", "Beyond a reasonable doubt",
     ["It is beyond reasonable doubt."], ["Beyond doubt"]),
    ("Write 7 in words.", "seven", ["Seven."], ["7"]),
    ("Which virus is it?", "hepatitis a virus", ["Hepatitis A virus"], ["Hepatitis virus"]),
    ("When did it open?", "2027-05-29", [], ["May 29"]),
    ("Which drug reverses it?", "Naloxone", ["The cause is an opioid. Naloxone is the antidote."],
     ["The antidote is flumazenil. Naloxone is for other cases."]),
]  # fmt: skip
ABBREVIATIONS = [
    ("Which Incoterm?", "EXW",
     ["Ex Works (EXW)", "Answer: Ex Works (EXW)", "ex works (EXW)", "The Incoterm is Ex Works, or EXW.",
      "That would be **Ex Works (EXW)** under Incoterms 2020.", "EXW (Ex Works)"],
     ["It is not Ex Works (EXW).", "Free Carrier (FCA) or Ex Works (EXW)", "Ex Works (EXW) or Free Carrier (FCA)",
      "Free Carrier (EXW)", "Free Carrier, or EXW.", "Free Carrier (FCA), not Ex Works (EXW)."]),
    ("Which Incoterm?", "Ex Works", ["Ex Works (EXW)", "It is EXW (Ex Works).", "Ex Works, or EXW."],
     ["FCA (Ex Works)", "EXW"]),
    ("", "Ex Works (EXW)", ["EXW", "It is Ex Works.", "It is Ex Works (EXW)."], ["Free Carrier (FCA)"]),
    ("", "CIF", ["Cost, Insurance and Freight (CIF)."], ["Cost and Freight (CFR)."]),
    ("", "DDP", ["Under **Delivered Duty Paid (DDP)**, the seller pays import duty."],
     ["Under DDP the buyer pays, so it is DAP."]),
    ("", "DNA", ["It is deoxyribonucleic acid (DNA)."], []),
    ("What is the code of Rotterdam?", "NLRTM", ["Rotterdam (NLRTM)"], ["NLROT (NLRTM)"]),
    ("What is the hazard class of petrol?", "Class 3",
     ["Petrol (UN 1203) is in Dangerous Goods Class 3.", "Answer: 3", "3"], ["Answer: 2", "Class 3.1", "Not Class 3."]),
    ("How is petrol shipped?", "Class 3", [], ["3"]),
]  # fmt: skip
RESTATEMENTS = [
    ("Is an air waybill negotiable?", "No",
     ["An air waybill is not negotiable; it is only a receipt.", "An air waybill isn't negotiable."],
     ["An air waybill is negotiable.", "An air waybill is not negotiable unless it is made out to order.",
      "An air waybill is not a receipt."]),
    ("Does the seller insure?", "Yes", ["The seller insures."], ["The seller does not insure.", "The buyer insures."]),
    ("Can I sublet?", "Yes", ["Absolutely! Just tell the office.", "Answer: Of course.", "Answer: I can sublet."],
     ["Absolutely not.", "Certainly! Subletting is prohibited.", "Of course! Let me look that up."]),
    ("Can I pay in cash?", "No", ["Absolutely not.", "Answer: Unfortunately, we can't accept cash."],
     ["Unfortunately, I can't help with that.", "Unfortunately, the office isn't open.", "Answer: Yes or no"]),
    ("Does the fee apply to students?", "No", [], ["Unfortunately, students are not exempt from the fee."]),
    ("Is Mars larger than Venus?", "Yes", [], ["Venus is larger than Mars."]),
]  # fmt: skip
CASES = [
    (question, answer, reply, mark)
    for question, answer, *replies in (*VALUES, *WORDS, *SPELLINGS, *ABBREVIATIONS, *RESTATEMENTS)
    for mark, listed in zip((1, 0), replies, strict=True)
    for reply in listed
]


@pytest.mark.parametrize(("question", "answer", "reply", "mark"), CASES)
def test_an_answer_passes_where_it_is_given_and_not_where_it_is_mentioned(question, answer, reply, mark):
    verdict = Matcher("text").judge(Reply(reply, question), [answer])
    assert verdict.score == mark, verdict


def test_the_rival_is_what_was_given():
    reply = Reply("- Actual weight: 33 kg\n- Volumetric weight: 48 kg\n- Chargeable weight: 48 kg", WEIGHT)
    assert Matcher("text").judge(reply, ["33 kg"]).given == "Chargeable weight: 48 kg"


def test_the_last_step_of_a_wrong_reply_is_what_was_given():
    reply = Reply(
        "1. Policy: This falls under the handbook.\n2. Applying it: You must write to the office.", "Who?"
    )
    assert Matcher("text").judge(reply, ["Landlord"]).given == "Applying it: You must write to the office."
