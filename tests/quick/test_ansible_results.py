"""Real Ansible, on this machine, returning less than it should."""

import json
import sys

import ansible_runner
import pytest

from daskops.converge.events import Recorder
from daskops.converge.runner import Run

LOCAL = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
OWN_ROLE = {"daskops_own_roles": ["mine"]}
DONE = "{name: Done, debug: {msg: done}}"


@pytest.fixture
def run(tmp_path):
    def run(playbook, seconds=60, **variables):
        (tmp_path / "play.yml").write_text(playbook)
        hosts = {name: {"groups": ["workers"], "vars": LOCAL | variables} for name in "ab"}
        outcomes = Run(str(tmp_path / "play.yml"), hosts, tmp_path, seconds).outcomes()
        assert list(outcomes) == ["a", "b"]
        assert [path.name for path in tmp_path.iterdir()] == ["play.yml"]
        return outcomes

    return run


def play(*tasks, hosts="all"):
    return f"- {{hosts: {hosts}, gather_facts: false, tasks: [{', '.join(tasks)}]}}"


@pytest.mark.parametrize(
    ("playbook", "cause"),
    [
        ("- hosts: all\n  tasks: [", "Ansible could not run"),
        (play("{no_such_module: {}}"), "no_such_module"),
        (play(DONE, hosts="nobody"), "no host matched"),
        (play(), "ran no playbook to its end"),
    ],
    ids=["syntax", "module", "no host", "no task"],
)
def test_no_result_is_a_failure_with_a_cause(run, playbook, cause):
    assert all(cause in outcome.error.message for outcome in run(playbook).values())


def test_a_missing_executable_is_a_failure_with_a_cause(run, monkeypatch):
    monkeypatch.setattr("sys.executable", "/nowhere")
    assert all("127" in outcome.error.message for outcome in run(play(DONE)).values())


def test_an_exception_in_ansible_runner_is_a_failure_with_a_cause(run, monkeypatch):
    monkeypatch.setattr(ansible_runner.Runner, "run", lambda self: None)
    assert all("TypeError" in outcome.error.message for outcome in run(play(DONE)).values())


def test_a_failed_host_hides_no_other(run):
    fail = """{name: Fill, fail: {msg: No space left}, when: "inventory_hostname == 'a'"}"""
    touch = "{name: Touch, debug: {msg: x}, changed_when: true}"
    outcomes = run(play("{meta: refresh_inventory}", fail, touch, DONE))
    assert (outcomes["a"].error.step, outcomes["a"].error.message) == ("Fill", "No space left")
    assert (outcomes["b"].error, outcomes["b"].changes) == (None, ["Touch"])


def test_a_hung_host_is_cut_off_at_the_deadline_and_the_other_succeeds(run):
    hang = """{name: Hang, raw: sleep 300, when: "inventory_hostname == 'a'"}"""
    outcomes = run(play(hang, DONE), seconds=4)
    assert (outcomes["a"].error.step, outcomes["a"].error.message) == ("Hang", "not done after 4 s")
    assert outcomes["b"].error is None


def test_a_prompt_cannot_hang_a_run(run):
    outcomes = run(f"- {{hosts: all, vars_prompt: [{{name: word}}], tasks: [{DONE}]}}", seconds=2)
    assert [outcome.error.message for outcome in outcomes.values()] == ["not done after 2 s"] * 2


def test_users_text_is_no_template_and_ansible_gets_no_aws_key(run):
    show = """{fail: {msg: "{{ text }}|{{ lookup('env', 'AWS_SECRET_ACCESS_KEY') }}"}}"""
    assert run(play(show), text="{{ 7 * 7 }}")["a"].error.message == "{{ 7 * 7 }}|"


@pytest.mark.parametrize(
    ("variables", "changes"),
    [({"daskops_gpus": 0}, []), ({"daskops_gpus": 1}, ["Load"]), (OWN_ROLE, ["Load"])],
)
def test_a_task_is_dropped_only_if_no_host_can_need_it(tmp_path, variables, changes):
    load = "{name: Load, debug: {msg: x}, changed_when: true, tags: needs_daskops_gpus}"
    (tmp_path / "play.yml").write_text(play(load, DONE))
    hosts = {
        "a": {"groups": ["workers"], "vars": LOCAL},
        "b": {"groups": ["workers"], "vars": LOCAL | variables},
    }
    outcome = Run(str(tmp_path / "play.yml"), hosts, tmp_path, 60).outcomes()["b"]
    assert (outcome.error, outcome.changes) == (None, changes)


def test_a_templates_own_variables_do_not_reach_the_next(run, tmp_path_factory):
    (template := tmp_path_factory.mktemp("templates") / "t.j2").write_text("{{ word }}")
    lookup = f"lookup('ansible.builtin.template', '{template}'"
    both = f"{lookup}, template_vars={{'word': 'own'}}) ~ {lookup})"
    assert (
        run(play(f'{{fail: {{msg: "{{{{ {both} }}}}"}}}}'), word="s")["a"].error.message == "owns"
    )


def test_a_shared_template_gives_each_host_its_value_and_stores_none(run, tmp_path, monkeypatch):
    monkeypatch.delenv("ANSIBLE_STRATEGY", raising=False)
    same = """msg: "{{ word }} {{ step }} {{ inventory_hostname }}\""""
    outcomes = run(
        play(
            f"{{debug: {{{same}}}, vars: {{step: 1}}}}",
            f"{{shell: 'cd {tmp_path}/*/home && grep -q word *.cache && ! grep hunter2 *.cache'}}",
            f"{{fail: {{{same}}}, vars: {{step: 2}}}}",
        ),
        word="hunter2",
    )
    assert [each.error.message for each in outcomes.values()] == ["hunter2 2 a", "hunter2 2 b"]


def test_a_backslash_means_what_it_does_in_plain_ansible(run, tmp_path_factory, monkeypatch):
    (template := tmp_path_factory.mktemp("templates") / "t.j2").write_text(text := r"{{ 'x\ty' }}")
    messages = [text, f"{{{{ lookup('ansible.builtin.template', '{template}') }}}}"]
    playbook = play(json.dumps({"fail": {"msg": "{{ both | join }}"}, "vars": {"both": messages}}))
    ours = run(playbook)["a"].error.message
    monkeypatch.setenv("ANSIBLE_STRATEGY", "free")
    assert ours == run(playbook)["a"].error.message == "x\\tyx\ty"


def test_ansibles_memory_setting_does_not_reach_a_node_on_this_machine(run):
    outcome = run(play("{shell: '! env | grep MALLOC_'}", DONE))["a"]
    assert outcome.error is None


def event(kind, **data):
    return {"event": kind, "event_data": {"host": "a", **data}}


@pytest.mark.parametrize(
    "events",
    [
        [],
        [event("runner_on_ok", task="Done")],  # exit code 0, and no recap
        [{}, {"event": "runner_on_ok", "event_data": None}, {"event": "playbook_on_stats"}],
        [event("runner_on_failed", res=None)],
        [event("runner_on_failed", res={"results": [None, "x"], "msg": None})],
    ],
)
def test_malformed_events_never_read_as_success(events):
    recorder = Recorder(["a"], print)
    for each in events:
        recorder(each)
    assert recorder.close(None, 0)["a"].error.message


def test_a_task_is_credited_to_its_own_role_when_hosts_run_apart():
    recorder = Recorder(["a"], print)
    path = "/x/roles/conda/tasks/main.yml:3"
    recorder(
        event("runner_on_ok", task="Copy", task_path=path, role="other", res={"changed": True})
    )
    recorder(event("runner_on_ok", task="Done", task_path="/x/playbooks/done.yml", role="other"))
    recorder({"event": "playbook_on_stats"})
    outcome = recorder.close(None, 0)["a"]
    assert (outcome.error, outcome.changes) == (None, ["conda : Copy"])
