"""English word forms that a stemmer cannot connect."""

_FAMILIES = """
    begin began begun, break broke broken, bring brought, build built, buy bought, catch caught,
    child children, choose chose chosen, come came, draw drew drawn, drive drove driven, eat ate,
    fall fell fallen, feel felt, find found, fly flew flown, forget forgot forgotten,
    freeze froze frozen, get got gotten, give gave given, go went gone, grow grew grown, hang hung,
    hear heard, hide hid hidden, hold held, index indices, keep kept, know knew known, lead led,
    leave left, lose lost, make made, mean meant, meet met, overwrite overwrote overwritten,
    pay paid, rebuild rebuilt, rewrite rewrote rewritten, run ran, say said, see saw seen,
    sell sold, send sent, show shown, speak spoke spoken, spend spent, stick stuck,
    take took taken, teach taught, tell told, think thought, throw threw thrown,
    understand understood, win won, write wrote written
"""
_FAMILY_OF = {form: family.split() for family in _FAMILIES.split(",") for form in family.split()}


def other_forms(word: str) -> list[str]:
    """`wrote` and `written` for `write`."""
    return [form for form in _FAMILY_OF.get(word, ()) if form != word]
