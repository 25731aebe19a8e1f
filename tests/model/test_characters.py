from bench.model.characters import printable, printable_in_document

HOSTILE = "a\x1b[2J\tb\n\u202ec"


def test_control_characters_give_way_to_the_stand_in():
    assert printable(HOSTILE) == "a\ufffd[2J b \ufffdc"
    assert printable(HOSTILE, "?") == "a?[2J?b??c"
    assert printable("é\x1b", ascii) == "é'\\x1b'"


def test_a_document_keeps_its_layout_and_its_joiners():
    assert printable_in_document(HOSTILE) == "a\ufffd[2J\tb\n\ufffdc"
    assert printable_in_document("a\u200d\u3000b\r\n") == "a\u200d\u3000b\n"
