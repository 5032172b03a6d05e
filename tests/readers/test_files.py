import gzip
import io
import json
import sys
from collections import Counter
from datetime import date
from pathlib import Path

import duckdb
import openpyxl
import pytest

from vetoline.readers import Mapping, read_files
from vetoline.readers.files import splitting
from vetoline.schemas.cases import INPUT_BYTES_MAX
from vetoline.schemas.errors import UserError
from vetoline.schemas.records import Case

RECORDS = [
    {"id": "a", "sample": {"output_text": 'Café ] } \\ "x"'}},
    {"id": "b", "sample": {"output_text": "two\nlines"}},
]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
PRETTY = json.dumps(RECORDS, indent=2, ensure_ascii=False)
SHEET = 'id,question,output\na,Où?,"Café, ""x"""\nb,Why?,"two\nlines"\n'


@pytest.fixture
def read(tmp_path):
    def read(name, content, mapping=None):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_files([tmp_path / name], mapping or Mapping()))

    return read


def outcomes(results):
    return [
        one.sample["output_text"] if isinstance(one, Case) else (one.position, one.cause)
        for one in results
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.jsonl", LINES),
        ("c.jsonl", "\n" + LINES.replace("\n", "\r\n\r\n")),
        ("c.jsonl", LINES.encode("utf-8-sig")),
        ("c.jsonl", LINES.encode("utf-16")),
        ("c.jsonl.gz", gzip.compress(LINES.encode(), mtime=0)),
        ("c.jsonl", "\n".join(json.dumps(record, indent=2) for record in RECORDS)),
        ("c.json", LINES),
        ("c.json", PRETTY),
        ("c.json", json.dumps(RECORDS)),
        ("c.json", json.dumps({"cases": RECORDS}, indent=2)),
        ("c.txt", f"```json\n{PRETTY}\n```\n"),
    ],
    ids=range(11),
)
def test_json_reads_the_same_however_it_was_saved(read, name, content):
    assert outcomes(read(name, content)) == [r["sample"]["output_text"] for r in RECORDS]


@pytest.mark.parametrize("chunk", range(1, 12))
def test_an_array_reads_the_same_wherever_its_chunks_end(read, monkeypatch, chunk):
    monkeypatch.setattr(splitting, "_CHUNK_CHARS", chunk)
    assert outcomes(read("c.json", PRETTY)) == [r["sample"]["output_text"] for r in RECORDS]


@pytest.mark.parametrize(
    "content",
    [
        SHEET,
        SHEET.replace("\n", "\r\n").encode("utf-8-sig"),
        SHEET.encode("utf-16"),
        SHEET.encode("utf-32"),
        gzip.compress(SHEET.encode(), mtime=0),
        "Answers for March\nOutput,gpt\n,,\n" + SHEET + ",,\n\n  \n",
        SHEET.replace("id,question,output", " ID,question ,Output"),
        SHEET + "id,question,output\n",
        'sep=;\nid;question;output\na;Où?;"Café, ""x"""\nb;Why?;"two\nlines"\n',
        'id;question;output;\na;Où?;"Café, ""x""";\nb;Why?;"two\nlines";\n',
        'id\tquestion\toutput\na\tOù?\tCafé, "x"\nb\tWhy?\t"two\nlines"',
        'id, question, output\na, Où?, "Café, ""x"""\nb, Why?, "two\nlines"\n',
    ],
    ids=range(12),
)
def test_a_sheet_reads_the_same_however_it_was_saved(read, content):
    assert [(c.id, c.item, c.sample["output_text"]) for c in read("c.csv", content)] == [
        ("a", {"question": "Où?"}, 'Café, "x"'),
        ("b", {"question": "Why?"}, "two\nlines"),
    ]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Zwrot pieniędzy", "cp1250"),
        ("Привет, как дела", "cp1251"),
        ("こんにちは世界", "cp932"),
        ("Hello", "utf-16-le"),
    ],
)
@pytest.mark.parametrize("rows_before", [0, 250])
def test_text_that_is_not_utf8_is_read_only_once_its_encoding_is_named(
    read, text, encoding, rows_before
):
    plain = f"0,{'Plain text. ' * 100}\n" * rows_before
    content = f'id,output\n{plain}1,"{text}"\n'.encode(encoding)
    with pytest.raises(UserError, match="--encoding"):
        read("c.csv", content)
    assert outcomes(read("c.csv", content, Mapping(encoding=encoding)))[-1] == text


def test_a_byte_order_mark_outranks_the_option(read):
    content = "output\npieniędzy\n".encode("utf-8-sig")
    assert outcomes(read("c.csv", content, Mapping(encoding="cp1252"))) == ["pieniędzy"]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    saved = io.BytesIO()
    book.save(saved)
    return saved.getvalue()


def test_a_workbook_reads_as_the_same_sheet_in_csv(read):
    rows = [["March"], [], ["ID", "amount", "day", "Output"], [7, 12.5, date(2026, 1, 2), "a\nb"]]
    [case] = read("c.xlsx", workbook(Answers=rows))
    [same] = read("c.csv", 'ID,amount,day,Output\n7,12.5,2026-01-02,"a\nb"\n')
    assert case.case_key == same.case_key


def test_every_worksheet_with_the_output_column_is_read_and_the_others_are_counted(tmp_path, read):
    sheets = {
        "A": [["output"], ["a"]],
        "Notes": [["x", "y"]],
        "Blank": [],
        "B": [["output"], ["b"]],
    }
    assert [case.id for case in read("c.xlsx", workbook(**sheets))] == ["c.xlsx:A!2", "c.xlsx:B!2"]
    skipped = Counter()
    list(read_files([tmp_path / "c.xlsx"], Mapping(), skipped))
    assert skipped == {"other_sheet": 1}
    assert outcomes(read("c.xlsx", workbook(**sheets), Mapping(records="B"))) == ["b"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_parquet_keeps_nested_values_and_long_ids(tmp_path, read, pack):
    made = tmp_path / "made.parquet"
    call = "[{'name': 'refund', 'arguments': {'sum': 3}}] AS tool_calls"
    duckdb.execute(f"COPY (SELECT 7000000000000000001 AS id, 'Ici' AS output, {call}) TO '{made}'")
    [case] = read("c[1].parquet", pack(made.read_bytes()))
    assert (case.id, case.sample["output_text"]) == ("7000000000000000001", "Ici")
    assert case.sample["output_tools"][0]["function"] == {
        "name": "refund",
        "arguments": '{"sum":3}',
    }


def test_a_list_inside_a_document_is_named_with_records(read):
    document = json.dumps({"run": {"answers": [{"output": "a"}, {"output": "b"}]}}, indent=1)
    with pytest.raises(UserError, match="--records run.answers"):
        read("c.json", document)
    with pytest.raises(UserError, match='no list at "run.answer".*"run.answers"'):
        read("c.json", document, Mapping(records="run.answer"))
    assert outcomes(read("c.json", document, Mapping(records="run.answers"))) == ["a", "b"]


def chunk(stream, text, finish=None):
    choices = [{"delta": {"content": text}, "finish_reason": finish}]
    return {"id": stream, "object": "chat.completion.chunk", "choices": choices}


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps,
        lambda chunks: "\n".join(map(json.dumps, chunks)),
        lambda chunks: "".join(f"data: {json.dumps(one)}\n\n" for one in chunks) + "data: [DONE]",
    ],
    ids=["array", "lines", "events"],
)
def test_streams_that_were_logged_side_by_side_are_each_one_case(read, saved):
    usage = {"id": "a", "object": "chat.completion.chunk", "choices": []}
    chunks = [chunk("a", "He"), chunk("b", "By"), chunk("a", "llo", "stop"), usage, chunk("b", "e")]
    cases = read("c.txt", saved(chunks))
    assert [(c.id, c.sample["output_text"], c.sample.get("cut_off")) for c in cases] == [
        ("a", "Hello", None),
        ("b", "Bye", "interrupted"),
    ]


@pytest.mark.parametrize("write", [json.dumps, repr])
def test_a_conversation_is_one_case_as_a_list_of_messages_or_in_a_cell(read, write):
    call = {"name": "refund", "arguments": "{}"}
    talk = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [call]}]
    talk.append({"role": "assistant", "content": "Done."})
    cell = write(talk).replace('"', '""')
    for name, content in (("c.json", json.dumps(talk)), ("c.csv", f'id,Messages\n1,"{cell}"\n')):
        [case] = read(name, content)
        assert (case.sample["output_text"], len(case.sample["output_tools"])) == ("Done.", 1)


def test_cells_stay_text(read):
    table = "| a | b |\n|---|---|\n| 1 | 2 |"
    cases = read("c.csv", f'id,n,output\n00420,1.50,None\n2,,"{table}"\n3,[1], 007\n')
    assert outcomes(cases) == ["None", table, " 007"]
    assert (cases[0].id, cases[0].item, cases[2].item) == ("00420", {"n": "1.50"}, {"n": "[1]"})


def test_label_and_slice_columns_never_reach_the_item(read):
    sheet = "Reply,labels.tone,SLICES.LANGUAGE,labels.safe,Verdict,q\nHi, Yes ,en,,fail,x\n"
    [case] = read("c.csv", sheet, Mapping.parse(["labels.disposition=verdict"], "reply"))
    assert case.item == {"q": "x"}
    assert case.labels == {"tone": "Yes", "disposition": "fail"}
    assert case.slices == {"language": "en"}


def test_a_row_with_the_wrong_number_of_cells_is_a_dead_letter_with_its_line(read):
    results = read("c.csv", 'id,output\n1,"a\nb"\n2,x,y\n3\n4,ok\n')
    assert outcomes(results) == ["a\nb", ("c.csv:4", "bad_row"), ("c.csv:5", "bad_row"), "ok"]
    assert results[1].payload == "2,x,y\n"


def test_an_unclosed_quote_does_not_swallow_the_rows_below(read):
    results = read("c.csv", 'id,output\n1,"open\n2,b\n3,"open too\n4,d\n')
    assert outcomes(results) == [("c.csv:2", "bad_row"), "b", ("c.csv:4", "bad_row"), "d"]


def test_a_quote_is_text_in_unquoted_tsv(read):
    assert outcomes(read("c.tsv", 'id\toutput\n1\t"Hi," she said\n2\t"open\n3\tc\n')) == [
        '"Hi," she said',
        '"open',
        "c",
    ]


def test_a_broken_line_is_a_dead_letter_and_the_rest_is_read(read):
    results = read("c.jsonl", b'{"output": "cut\n\n{"output": "b"}\n\n7\n')
    assert outcomes(results) == [
        ("c.jsonl:1", "not_json"),
        "b",
        ("c.jsonl:5", "unknown_shape"),
    ]


def test_a_broken_element_or_a_cut_array_is_a_dead_letter(read):
    results = read("c.json", '[\n{"output": "a",},\n{"output": "b"},\n')
    assert outcomes(results) == [("c.json:2[0]", "not_json"), "b", ("c.json:4", "not_json")]


@pytest.mark.parametrize("wrap", [lambda rows: "\n".join(rows), lambda rows: f"[{','.join(rows)}]"])
def test_long_ids_and_half_a_surrogate_pair_survive(read, wrap):
    ids = ["7000000000000000001", "7000000000000000002", "70000000000000000000003"]
    cases = read("c.json", wrap([f'{{"id": {n}, "output": "done \\ud83c"}}' for n in ids]))
    assert [case.id for case in cases] == ids
    assert set(outcomes(cases)) == {"done \ufffd"}


@pytest.mark.parametrize(
    ("name", "template", "filling", "place"),
    [
        ("c.jsonl", '{"output": "%s"}\n{"output": "ok"}\n', "x", "1"),
        ("c.json", '[{"output": "%s"}, {"output": "ok"}]', "x", "1[0]"),
        ("c.csv", "id,output\n1,%s\n2,ok\n", "x", "2"),
        ("c.csv", 'id,output\n1,"%s"\n2,ok\n', "x" * 999 + "\n", "2"),
    ],
    ids=["line", "element", "cell", "cell of many lines"],
)
def test_a_record_past_the_size_limit_is_refused_alone(read, name, template, filling, place):
    results = read(name, template % (filling * ((INPUT_BYTES_MAX + 500_000) // len(filling))))
    assert outcomes(results) == [(f"{name}:{place}", "past_limit"), "ok"]
    assert results[0].cut


def test_a_line_of_exactly_the_limit_is_read(read):
    text = "x" * (INPUT_BYTES_MAX - len('{"output":""}'))
    assert outcomes(read("c.jsonl", f'{{"output":"{text}"}}\n{{"output":"ok"}}')) == [text, "ok"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.jsonl", "\n", "is empty"),
        ("c.json", "[]", "is empty"),
        ("c.csv", "", "is empty"),
        ("c.csv", "id,output\n", "no records"),
        ("c.csv", "id;answer\n1;x\n", '"id", "answer".*--output-column'),
        ("c.csv", "output,Output\nx,y\n", "more than one column"),
        ("c.jsonl", '{"answer": {"text": "x"}}\n' * 500, '"answer.text".*--map output='),
        ("c.xlsx", b"PK\x03\x04rest", "cut short"),
        ("c.jsonl.gz", gzip.compress(LINES.encode())[:-12], "cut short"),
    ],
    ids=range(9),
)
def test_a_wrong_file_is_an_error_before_any_case_is_given(tmp_path, name, content, message):
    (tmp_path / "good.jsonl").write_bytes(LINES.encode())
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(UserError, match=message):
        read_files([tmp_path / "good.jsonl", tmp_path / name], Mapping())


def test_a_missing_file_is_an_error(tmp_path):
    with pytest.raises(UserError, match="gone.csv: there is no such file"):
        read_files([tmp_path / "gone.csv"], Mapping())


@pytest.mark.parametrize("data", [LINES.encode(), gzip.compress(SHEET.encode())], ids=range(2))
def test_standard_input_is_read(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert [case.id for case in read_files([Path("-")], Mapping())] == ["a", "b"]


def test_ids_tell_namesakes_apart_from_any_directory(tmp_path, monkeypatch):
    for folder in ("old", "new"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "c.jsonl").write_text('{"output": "x"}\n')
    for here, paths in (
        (".", ["old/c.jsonl", "new/c.jsonl"]),
        ("old", ["c.jsonl", "../new/c.jsonl"]),
    ):
        monkeypatch.chdir(tmp_path / here)
        cases = read_files([Path(path) for path in paths], Mapping())
        assert [case.id for case in cases] == ["old/c.jsonl:1", "new/c.jsonl:1"]


def write_lines(path, *records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def request(custom_id, text):
    return {"custom_id": custom_id, "body": {"messages": [{"role": "user", "content": text}]}}


@pytest.mark.parametrize("step", [1, -1])
def test_batch_output_is_joined_to_its_input_in_either_order(tmp_path, step):
    body = {"choices": [{"message": {"content": "B!"}}]}
    paths = [
        write_lines(tmp_path / "in.jsonl", *(request(name, f"{name}?") for name in "abc")),
        write_lines(tmp_path / "out.jsonl", {"custom_id": "b", "response": {"body": body}}),
        write_lines(tmp_path / "err.jsonl", {"custom_id": "a", "response": {"status_code": 429}}),
    ]
    skipped = Counter()
    case, failed = list(read_files(paths[::step], Mapping(), skipped))[::step]
    assert (case.id, case.item["messages"]) == ("b", [{"role": "user", "content": "b?"}])
    assert (failed.position, failed.cause) == ("err.jsonl:1", "failed_call")
    assert skipped == {"unanswered": 1}


def test_batch_input_alone_is_an_error(tmp_path):
    with pytest.raises(UserError, match="Batch requests, but no outputs"):
        read_files([write_lines(tmp_path / "in.jsonl", request("a", "a?"))], Mapping())


def test_two_batches_that_share_an_id_are_not_joined_by_guess(tmp_path):
    paths = [write_lines(tmp_path / f"{text}.jsonl", request("r-1", text)) for text in "ab"]
    with pytest.raises(UserError, match="one batch at a time"):
        read_files(paths, Mapping())
