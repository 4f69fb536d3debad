"""The words by which a reply marks, denies or leaves its answer, as patterns that ignore case.

English is covered best. In a language that is missing here, numbers, letters and boxes are still read.
"""

import re


def _any_of(spaced: str, unspaced: str = "") -> str:
    """A pattern for any of the `|`-separated words. Those of `unspaced` may touch their neighbours."""
    # Spaces are escaped, since the pattern may become part of a verbose one.
    words, others = (
        re.sub(r"\s*\|\s*", "|", listed.strip()).replace(" ", r"\ ") for listed in (spaced, unspaced)
    )
    return rf"(?i:\b(?:{words})\b{others and f'|{others}'})"


ANSWER = _any_of(
    """answers?|(?:correct|best|right|final|my) (?:choice|option|letter)s?|final result|(?:end)?antwort|lösung
    |réponse|respuesta|resposta|risposta|antwoord|svar|odpowiedź|cevap|jawaban(?:nya)?|jibu|đáp án|ответ|відповідь
    |απάντηση|الإجابة|الجواب|پاسخ|התשובה|תשובה""",
    "答案|正[确確](?:的)?[选選][项項]|答え|正解|解答|回答|答|정답|답|คำตอบ|उत्तर|উত্তর|సమాధానం",
)
FINAL = _any_of(
    """here|therefore|thus|then|(?:to|for) (?:the|this|your) \\w+|finale?|correcte?|correcta|correta|corretta
    |الصحيحة|النهائية|الصحيح"""
)
"""What may stand between the word for an answer and the answer."""
IS = _any_of(
    "is|are|(?:would|must|should|will|has to) be|ist|lautet|est|es|é|è|är|er|adalah|là|هي|هو|היא|это",
    "(?:应该|應該|应|應|就)?(?:是|为|為|选|選)|は|은|는|คือ",
)
CHOOSE = _any_of(
    "(?:I|we)(?:'ll|'d| will| would)? (?:choose|pick|select|go with)",
    "(?:故|所以|因此|应|應|我)[选選][择擇]?",
)
CONCLUDES = _any_of(
    """so|therefore|thus|hence|in (?:conclusion|total|all|summary|short)|altogether|overall|finally|actually|wait
    |correction|also(?= (?:ist|sind|hat))|daher|somit|insgesamt|donc|por lo tanto|portanto|quindi|итак|итого
    |таким образом""",
    "所以|因此|综上|綜上|したがって|よって|따라서|그러므로|ดังนั้น",
)
CONCLUSION = _any_of(
    """(?:final |in )?(?:conclusion|summary|result|verdict)|bottom line|tl;dr|fazit|ergebnis|conclusión|conclusão
    |conclusione|вывод""",
    "结论|結論|总结|결론",
)
"""A heading over the reply's conclusion."""
RESTATES = _any_of(
    "(?:that|this|it|which)(?:'s| is| was| would| comes| works out| equals)|das sind|soit|es decir",
    "即|也就是",
)
"""Opens a sentence that puts the answer in other terms."""
ASIDE = _any_of(
    """note|n\\.b|p\\.?s|by the way|btw|fun fact|for (?:reference|comparison|context)|let me know|feel free
    |(?:I )?hope|would you like|do you want|unless|otherwise|had|confidence
    |(?:I am|I'm) (?:about )?\\d+ ?% \\w+|sources?|see
    |(?:this|that|it) (?:took|matches|assumes|agrees|checks out)|I (?:used|checked|double-checked|verified|assumed)
    |if(?= you| needed| necessary| not|[^,]* (?:had|were|was|instead|meant|\\w+ed|sold|bought|ate)\\b.* (?:w|c)ould)
    |(?:(?:an?|one|the) )?(?:most )?(?:common|frequent|typical|usual|easy) (?:mistake|error|slip|trap|wrong answer)s?
    |(?:many|some) (?:people|students|solvers|books|sources) (?:(?:\\w+ly|often) )?(?:say|pick|answer|guess|get|give)
    |(?:this|that|it)(?: (?:problem|puzzle|question|riddle|exercise))?(?:'s| is) an? (?:classic|famous
    |well-known) (?:from|problem|puzzle|question|riddle|exercise|example)
    |(?:this|the) (?:problem|puzzle|question|riddle|exercise) (?:(?:\\w+ly|first) )?(?:dates
    |appear\\w+|(?:is|comes) from)
    |tip|hint|hinweis|remarque|nota|примечание""",
    "注意|注:|希望|如果|如有",
)
"""Opens a sentence that gives no answer of its own."""
AFTERWORD = _any_of(
    """(?:quick |sanity |double[- ])?check(?:ing)?|verification|proof|probe|vérification|проверка
    |(?:to|let's|let me|we can|you can) (?:double[- ]check|check|verify|confirm)|verify""",
    "验算|验证|检验|検算",
)
"""Opens a passage that tests an answer which is already given."""
REASON = _any_of(
    """because|since|as(?= (?:s?he|it|its|they|we|you|there|the|this|that|each|shown|stated|\\w+ed)\\b)
    |given|which|whereas|while|although|though|assuming|if|unless|due to|based on
    |weil|denn|car(?= (?:il|elle|on|les?|la|c'est)\\b)|parce que|porque|perché|потому что|так как""",
    "因为|因為|由于|なぜなら",
)
"""Opens a clause that explains the answer."""
SUPPOSES = _any_of(
    "if|unless|otherwise|might|may|tempt\\w+|would be|initial(?:ly)?|previous|earlier|some|many", "如果|若"
)
RESULT = _any_of(
    "total|(?:al)?together|result|gives|giving|leaves|leaving|makes|making|brings|equals|yields", "[=≈]"
)
"""Stands before what a calculation comes to."""
FORMERLY = _any_of("was|were|used to|previous\\w*|earlier|former\\w*")
OR = _any_of("or|maybe|possibly|perhaps|oder|ou|или", "或者?|还是|還是|または|또는|혹은|หรือ")
AND = _any_of("and|und|et|y|и", "和|与|與|及|と|와|과")
REFUSES = _any_of(
    """sorry|I (?:do not|don't) (?:know|have)|(?:I am|I'm) (?:not (?:sure|certain|able)|unsure|unable)|no idea
    |(?:I )?(?:cannot|can't|won't) (?:be )?(?:help|assist|answer|tell|say|determine|provide)\\w*
    |not enough information""",
    "抱歉|不知道|无法|わかりません|分かりません",
)

_NOT = _any_of(
    """not|never|cannot|neither|nor|rather than|instead of|unlike|except|rules? out|eliminate|nicht|pas|no es|não é
    |non è|не""",
    "n't|不是|而非|并非|並非|不[选選]|排除",
)
_DENIES_WHAT_FOLLOWS = re.compile(
    rf"""{_NOT}(?i:\ (?:think|believe|sure|say)(?:\ (?:that|if|it's|it|is|the|answer))*
      |(?:\ (?:be|a|an|the|in|at|by|option|choice|actually|really|exactly|equal|to))*)[\s(\["'$€£]*\Z""",
    re.VERBOSE,
)
_DENIES_WHAT_PRECEDES = re.compile(
    r"""(?i)[\s)\]"'$]*(?:(?:is|are|was|would|does|can)(?:n't|not|\ not|\ be\ wrong|\ wrong|\ incorrect|\ ruled\ out)\b
      |[:-]\ ?(?:no|wrong|incorrect)\b|ist\ (?:falsch|nicht)|не\ ?верн|(?:[选選][项項]|是)?(?:不[对對正是符]|[错錯])
      |では(?:な|あり)|じゃな|[은는이가]\ ?(?:아[니닙닌]|틀|오답))""",
    re.VERBOSE,
)


def is_denied(text: str, start: int, end: int) -> bool:
    """Whether the words around `text[start:end]` say that it is not the answer."""
    return bool(
        _DENIES_WHAT_FOLLOWS.search(text[max(0, start - 60) : start])
        or _DENIES_WHAT_PRECEDES.match(text, end)
    )
