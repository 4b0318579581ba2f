import pytest

from pulumi_batchml.core.kube.documents import parse_documents
from pulumi_batchml.core.kube.source import Source, read_source
from pulumi_batchml.errors import InputError

TEXT = "# naïve\nkind: A\nspec:\n  items:\n    - one\n    - two\n"


def parse(text):
    return parse_documents(Source("f.yaml", text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_saved_forms_read_alike(tmp_path, encoding, newline):
    (file := tmp_path / "f.yaml").write_bytes(TEXT.replace("\n", newline).encode(encoding))
    assert read_source(file).text == TEXT


def test_a_file_in_another_encoding_is_refused_at_its_line(tmp_path):
    (file := tmp_path / "f.yaml").write_bytes(f"a: 1\n{TEXT}".encode("cp1252"))
    with pytest.raises(InputError, match=r"f\.yaml:2: is not utf-8 text; save it as UTF-8"):
        read_source(file)


def test_finds_lines():
    (document,) = parse(TEXT)
    assert document.line(("spec", "items", 1)) == 6
    assert document.line(("spec", "absent")) == 3


def test_scalars_are_read_as_kubernetes_reads_them():
    (document,) = parse("day: 2026-01-02\ntime: 12:30\nsign: =\nmode: 0644\n")
    assert document.value == {"day": "2026-01-02", "time": "12:30", "sign": "=", "mode": 420}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: 2\na: 3\n", "f.yaml:3: the key a is already on line 1"),
        ("a:\n\tb: 1\n", "f.yaml:2: is indented with a tab"),
        ("a: 1\nb: {{ .Values.b }}\n", "f.yaml:2: holds an unrendered template"),
        ("```yaml\na: 1\n```\n", "f.yaml:1: holds a Markdown fence"),
        ("a:\u00a01\nb: 2\n", "f.yaml:1: holds a no-break space"),
        ("a: [1\nb: 2\n", "f.yaml:2: is not YAML"),
        ("a: !!python/name:os.system\n", "f.yaml:1: is not YAML"),
        ("a: \x00\n", "is not YAML"),
        ("a: &a [*a]\n", "contains itself"),
        (BOMB, "expands to more than"),
        ("[" * 150, "levels deep"),
    ],
    ids=lambda text: text[-20:],
)
def test_bad_text_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)
