import pytest

from cachewatch.apis.blocks import text_part
from cachewatch.apis.pool import BlockPool
from cachewatch.conversations.text_changes import compare_texts

CHANGES = {
    "timestamp": [
        ("Now: 2026-11-03T09:42:17Z", "Now: 2026-11-03T09:43:27Z"),
        ("2026-11-03 09:42:17.123456+01:00", "2026-11-03 09:42:17.923001+01:00"),
        ("Today's date is 2026-12-31.", "Today's date is 2027-01-01."),
        ("It is Tuesday, November 03, 2026 at 11:59 PM", "It is Wednesday, November 04, 2026 at 12:00 AM"),
        ("Date: Mon, 30 Nov 2026 23:59:59 GMT", "Date: Tue, 01 Dec 2026 00:00:09 GMT"),
        ("Tue Nov  3 09:42:17 UTC 2026", "Tue Nov  3 09:42:19 UTC 2026"),
        ("Today: Fri Dec 25 2026", "Today: Sat Dec 26 2026"),
        ("Heute ist Montag, 30. November 2026", "Heute ist Dienstag, 1. Dezember 2026"),
        ("Zeit: 03.11.2026, 09:42 Uhr", "Zeit: 04.11.2026, 09:42 Uhr"),
        ("Il est 9h42, le mardi 3 novembre", "Il est 9h43, le mardi 3 novembre"),
        ("Hoy es 3 de noviembre de 2026", "Hoy es 4 de noviembre de 2026"),
        ("Dziś jest poniedziałek, 30 listopada 2026", "Dziś jest wtorek, 1 grudnia 2026"),
        ("Bugün 3 Kasım 2026 Salı", "Bugün 4 Kasım 2026 Çarşamba"),
        ("Сегодня 3 ноября 2026 г.", "Сегодня 4 ноября 2026 г."),
        ("当前时间是2026年11月3日9点42分", "当前时间是2026年11月3日9点43分"),
        ("現在時刻:2026年11月3日(火) 9時42分", "現在時刻:2026年11月4日(水) 9時42分"),
        ("현재 시각: 2026년 11월 3일 9시 42분", "현재 시각: 2026년 11월 3일 9시 43분"),
        ("الوقت ٠٩:٤٢", "الوقت ٠٩:٤٣"),
        ("Kello on klo 9.42", "Kello on klo 9.43"),
        ("klo 9.42.17", "klo 9.42.39"),
        ("at 09-42-17", "at 09-42-39"),
        ("datetime(2026, 11, 3, 9, 42, 17)", "datetime(2026, 11, 3, 9, 42, 39)"),
        ("ngày 3 tháng 11 năm 2026", "ngày 4 tháng 11 năm 2026"),
        ("आज 3 नवंबर 2026 मंगलवार है", "आज 4 नवंबर 2026 बुधवार है"),
        ("date=11/3/26", "date=11/4/26"),
        ("as of 03-Nov-2026", "as of 04-Nov-2026"),
        ("It is 9 am", "It is 10 am"),
        ("November 3rd", "November 4th"),
        ("Today is Monday.", "Today is Tuesday."),
        ("stamp 20261103T094217Z", "stamp 20261103T094327Z"),
        ("stamp 20261103094217", "stamp 20261103094327"),
        ("now=1793698937", "now=1793699007"),
        ('{"ts":1793698937123}', '{"ts":1793699007456}'),
        ("t=1793698937.25", "t=1793698937.75"),
    ],
    "id": [
        ("message_id: d5af33f0-9f29-4ce2-81f1-bffadfa0a75d", "message_id: 899be3cd-60ec-4240-ad58-7530e04a2c96"),
        ("Run D5AF33F0-9F29-4CE2-81F1-BFFADFA0A75D now", "Run 899BE3CD-60EC-4240-AD58-7530E04A2C96 now"),
        ('{"message_id": 4711}', '{"message_id": 4712}'),
        ("requestId=77", "requestId=78"),
        ("Session ID: kqzmwbxa", "Session ID: plrtvncd"),
        ("Request req_011CTx8Yk2mPq9 started", "Request req_011CUa3Bn7rWe4 started"),
        ("ulid 01JBX3Q8ZK4M7N9P2R5T6V8W0Y", "ulid 01JBX3R1AB2C3D4E5F6G7H8J9K"),
        ("commit 3fa9c1e", "commit b07d2aa"),
        ("cc_version=2.1.150.a1b; cch=aafa1;", "cc_version=2.1.150.a1b; cch=1a4fd;"),
        ("dir /tmp/tmpx8k2_9qa/work", "dir /tmp/tmp4hd7w1zc/work"),
        ("run Q7xk2LmP_abcd-Wop", "run Zt4n9RbC_efgh-Kin"),
        ("ref VtGxKzPqRaLmWcYb", "ref HnBdJsQeZuTfXoKi"),
    ],
    "counter": [
        ("Steps left: 40", "Steps left: 39"),
        ("Version 1.22.10", "Version 1.22.11"),
        ("Step 9/20", "Step 10/20"),
        ("Note saved 1 minute ago", "Note saved 2 minutes ago"),
        ("Seen 59 minutes ago", "Seen 1 hour ago"),
        ("Budget: 181,204 tokens ($1.25)", "Budget: 179,880 tokens ($1.19)"),
        ("Context 41% full, 12k left", "Context 43% full, 11k left"),
        ("残り5回", "残り4回"),
        ("Frozen 2026-11-03T09:42:17Z, turn 4", "Frozen 2026-11-03T09:42:17Z, turn 5"),
    ],
    "edited": [
        ("On 2026-11-03 the mode is plan", "On 2026-11-03 the mode is build"),
        ("You may answer briefly", "You must answer briefly"),
        ("Recalled: likes 3 kinds of tea", "Recalled: owns 12 sorts of boat"),
        ("Translate English to French", "Translate French to English"),
        ("Use python3 here", "Use ruby here"),
        ("The id is explained below", "The id is described below"),
    ],
    "reordered": [("Skills: pdf, sheets, mail", "Skills: mail, pdf, sheets")],
    "key_order": [('User: {"name": "Ada", "plan": 2}', 'User: {"plan": 2, "name": "Ada"}')],
    "whitespace": [("a  b", "a b")],
}


def changed_spots(old, new):
    pool = BlockPool()
    return compare_texts(*(pool.intern(text_part("system", text, ""), True) for text in (old, new))).changes


@pytest.mark.parametrize(("kind", "old", "new"), [(kind, *pair) for kind, pairs in CHANGES.items() for pair in pairs])
def test_a_change_is_named_for_what_differs(kind, old, new):
    assert [spot.kind for spot in changed_spots(old, new)] == [kind]


def test_two_values_on_one_line_are_both_found_at_their_columns():
    line = "time {} and much more text between the two values, trace {}"
    new = line.format("09:43", "0b7d2aa91c3e")
    spots = changed_spots(line.format("09:42", "3fa9c1e77d20"), new)
    assert [(spot.kind, spot.offset) for spot in spots] == [("timestamp", 5), ("id", new.index("0b7d"))]
