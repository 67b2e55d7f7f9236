from pathlib import Path

import pytest
from support.cli import SAMPLES

from daskops import InputError
from daskops.spec import layers, load

CLEAN = "name: lab\nworkers: 3\ntags:\n  owner: Zoë\n"


def read(content, flags=None):
    path = Path("cluster.yaml")
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load.request(None, flags or {})


def spec_of(content, flags=None):
    request = read(content, flags)
    return request.validate(request.raw())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        f"---\n{CLEAN}head:\nnetwork: {{subnet: }}\n...\n",
        CLEAN.replace("3", "{default: 3}"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(content):
    assert spec_of(content) == spec_of(CLEAN)


def test_text_stays_as_typed():
    spec = spec_of(
        "name: 007\ntags: {v: 3.10, ok: no, day: 2027-01-02, blank: }\nenv: {N: 010, T: true}\n"
        "head: {jupyter: no}\ndask: {a.b: 0.7, c: false, d: '1', e: null, f: 20GB}"
    )
    assert spec.name == "007" and spec.head.jupyter is False
    assert spec.tags == {"v": "3.10", "ok": "no", "day": "2027-01-02", "blank": ""}
    assert spec.env == {"N": "010", "T": "true"}
    assert spec.dask == {"a.b": 0.7, "c": False, "d": "1", "e": None, "f": "20GB"}


def test_groups_can_share_settings_through_an_anchor():
    spec = spec_of("workers:\n  a: &big {count: 1, type: r7i.large}\n  b: {<<: *big, count: 2}")
    assert (spec.workers["b"].count, spec.workers["b"].type) == (2, ["r7i.large"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name: a\nwokers: 2", "line 2: wokers: unknown key. Did you mean workers?"),
        (
            "workers:\n  big:\n    cuont: 2",
            "line 3: workers.big.cuont: unknown key. Did you mean count?",
        ),
        (
            "instances:\n- ip: a\n  usename: b",
            "line 3: instances.0.usename: unknown key. Did you mean username?",
        ),
        (
            "workers: three",
            "line 1: workers.default.count: Input should be a valid integer, not 'three'",
        ),
        ("workers: -1", "greater than or equal to 0"),
        ("name: a*", "'a*' must be"),
        ("name: ../a", "'../a' must be"),
        ("name: a\nname: b", "line 2: name is given twice"),
        ("head:\n\ttype: a.b", "not tabs"),
        ("name:\xa0a\nworkers: 2", "no-break space"),
        ("```yaml\nname: a\n```", "remove the ```"),
        ("head: m7i.large", "head: expected lines"),
        ("- a", "must hold lines"),
        ("tags: {'daskops:id': x}", "not aws:"),
        ("env: {A B: x}", "a variable name"),
        ("env: {A: {{ x }}}", "Quote values"),
        ("prefix: /a/../b", "an absolute path"),
        ("workers: {a: {options: {tls_key: x}}}", "daskops sets this option itself"),
        ("instances: [{ip: -oProxyCommand=x}]", "a host name or an address"),
        ("instances: [{ip: a}, {ip: a}]", "lists a port 22 twice"),
        ("instances: []", "at least 1 item"),
        ("idle_timeout: 30", "'30' must be a time with its unit"),
        ("max_lifetime: 1 month", "must be a time with its unit"),
        ("idle_timeout: 1s", "between 10 seconds and a year"),
        ("s3: {read: ['data*']}", "line 1: s3.read.0: 'data*' must be a bucket"),
        ("s3: {read: abc}\ninstance_profile: p", "s3 or instance_profile, not both"),
        (
            "roles:\n- {path: a, group: [head]}",
            "line 2: roles.0.group: unknown key. Did you mean groups?",
        ),
        ("roles: [{path: a, groups: [gpu]}]", "workers has no such group"),
        ("head: {spot: true}", "always on demand"),
        ("workers: {a: {type: big}}", "line 1: workers.a.type: 'big' must be an instance type"),
        ("workers: {a: {type: []}}", "at least 1 item"),
        ("workers: {a: {max_price: $1}}", "a valid number, not '$1'"),
        ("workers: {a: {resources: {x: 1}, options: {resources: y=1}}}", "not both"),
        ("packages: {proxy: 'ftp://me:secret@host'}", "'ftp://host' must be"),
        ("name: caf\xe9".encode("latin-1"), "Save it as UTF-8"),
    ],
)
def test_a_bad_spec_names_the_cause(content, message):
    with pytest.raises(InputError) as caught:
        spec_of(content)
    assert message in str(caught.value) and "cluster.yaml" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("", 3600),
        ("90m", 5400),
        ("1h30m", 5400),
        ("1.5 Hours", 5400),
        ("2 days", 172800),
        *((never, None) for never in ("never", "null", "~", "off", "false", "0")),
    ],
)
def test_idle_timeout_as_people_write_it(text, seconds):
    assert spec_of(f"idle_timeout: {text}").idle_timeout == seconds


def test_a_bad_flag_is_not_blamed_on_the_file():
    with pytest.raises(InputError, match="Command line: name"):
        spec_of(CLEAN, {"name": "a b"})


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("#" * 1_000_001, "1 MB"),
        ("a: " + "[" * 51 + "]" * 51, "50 deep"),
        (BOMB, "aliases"),
        ("&a {b: *a}", "aliases"),
    ],
    ids=["large", "deep", "aliases", "cycle"],
)
@pytest.mark.timeout(20)
def test_a_spec_past_the_limits_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        spec_of(content)


def test_flags_outlast_the_file_until_that_key_is_edited():
    first = read("workers: 3\nenv: {A: a, B: b}", {"workers": {"default": {"count": 10}}})
    applied = first.raw()
    second = read("workers: 3\nenv: {A: z}")
    spec = second.validate(second.raw(applied, first.file.data))
    assert (spec.workers["default"].count, spec.env) == (10, {"A": "z"})
    third = read("workers: 4")
    assert third.validate(third.raw(applied, first.file.data)).workers["default"].count == 4


def test_worker_flags_fit_the_only_group_and_refuse_to_choose():
    flags = {"workers": {"default": {"count": 5}}}
    assert {n: g.count for n, g in spec_of("workers: {big: 1}", flags).workers.items()} == {
        "big": 5
    }
    with pytest.raises(InputError, match="several worker groups"):
        spec_of("workers: {big: 1, small: 1}", flags)


def test_the_printed_difference_hides_secrets():
    old = {"env": {"KEY": "a"}, "n": 1}
    new = {"env": {"KEY": "b"}, "n": 2, "packages": {"proxy": "http://me:pw@host/t/tk-12345678/x"}}
    assert list(layers.differences(old, new)) == [
        "env.KEY: changed",
        "n: 1 -> 2",
        'packages.proxy: null -> "http://host/x"',
    ]


@pytest.mark.parametrize(
    ("url", "clean"),
    [
        ("https://me:p@ss@host/simple", "https://host/simple"),
        ("https://host/conda/t/tk-1234abcd/lab/x", "https://host/conda/lab/x"),
        ("x @ https://host/x.whl?private_token=abc#sha256=1", "x @ https://host/x.whl#sha256=1"),
        ("git+https://host/t/tabulate/a.git@v1", "git+https://host/t/tabulate/a.git@v1"),
    ],
)
def test_credentials_are_taken_out_of_urls(url, clean):
    assert layers.without_credentials(url) == clean


def machines(name):
    request = load.request(SAMPLES / "dask-ec2" / name, {})
    return load.machines(request.validate(request.raw()))


def test_a_file_written_by_dask_ec2():
    head, worker = machines("written-by-0.5.yaml")
    assert (head.role, head.id, head.user) == ("head", "i-0123456789abcdef0", "ubuntu")
    assert (worker.address, worker.key) == ("127.0.0.11", Path.home() / ".ssh/lab.pem")


def test_a_dask_ec2_file_typed_by_hand():
    nodes = machines("typed-by-hand.yaml")
    assert len({node.id for node in nodes}) == 3
    assert {node.key for node in nodes} == {SAMPLES / "dask-ec2/keys/lab"}


def test_clusterfile_names_the_file(monkeypatch):
    monkeypatch.setenv("CLUSTERFILE", "elsewhere.yaml")
    with pytest.raises(InputError, match=r"elsewhere\.yaml: No such file"):
        load.request(None, {})
