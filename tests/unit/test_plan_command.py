"""`sparkgate plan` on files as people write them."""

import json

import pytest
import yaml
from typer.testing import CliRunner

from controller.cli import app
from tests.support.jobs import PROJECT, application, kubeflow_application
from tests.support.kinds import KINDS

PI = (PROJECT / "examples" / "pi.yaml").read_text()
POD = {"cpu": "1", "memory": "1408Mi"}
PLANNED = {
    "kind": "SparkApplication",
    "name": "pi",
    "namespace": "default",
    "scheduler": "kueue",
    "podSets": [
        {"name": "driver", "count": 1, "requests": POD},
        {"name": "executor", "count": 3, "requests": POD},
    ],
}


def plan(content, *flags):
    result = CliRunner().invoke(app, ["plan", "-", *flags], input=content, catch_exceptions=False)
    return result.exit_code, result.stdout, result.stderr


def entries(content, *flags):
    code, output, _ = plan(content, "-o", "json", *flags)
    return code, json.loads(output)


@pytest.mark.parametrize(
    "content",
    [
        PI,
        PI.replace("\n", "\r\n").encode("utf-8-sig"),
        PI.encode("utf-16"),
        f"---\n# nothing\n---\n{PI}---\napiVersion: v1\nkind: ConfigMap\n---\n",
        json.dumps(yaml.safe_load(PI) | {"status": {"note": "🚀"}}, indent="\t"),
        json.dumps([yaml.safe_load(PI)]),
        yaml.dump({"apiVersion": "v1", "kind": "List", "items": [yaml.safe_load(PI)]}),
        PI + "    spark.day: 2026-01-31\n    spark.time: 12:30\n    spark.sign: =\n  proxyUser:\n",
        PI.replace("  labels:\n", "  labels:\n    commit: 123e4567\n"),
        PI + "  applicationTolerations:\n    resourceRetainDurationMillis: 2.592e+06\n",
        PI.replace(
            "  name: pi\n", "  name: pi\n  uid: abc\n  creationTimestamp: 2026-01-01T00:00:00Z\n"
        ),
    ],
    ids=[
        "plain",
        "windows",
        "utf-16",
        "documents",
        "json",
        "array",
        "list",
        "text-to-kubectl",
        "commit",
        "number-from-helm",
        "exported",
    ],
)
def test_every_form_of_a_file_gives_the_same_plan(content):
    assert entries(content) == (0, [PLANNED])


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        (
            'instances: "3"',
            "instances: 3",
            "spec.sparkConf[spark.executor.instances]: is read as a number; "
            "put the value in quotes",
        ),
        (
            'executor.instances: "3"',
            "speculation: yes",
            "spec.sparkConf[spark.speculation]: is read as a boolean",
        ),
        ('"4.2.0"', "4.2", "spec.runtimeVersions.sparkVersion: must be text; put it in quotes"),
        ('["1000"]', "[1000]", "spec.driverArgs[0]: must be text"),
        ("sparkConf:", "sparkconf:", "spec.sparkconf: unknown field; did you mean sparkConf?"),
        (
            "  mainClass:",
            "    mainClass:",
            "spec.runtimeVersions.mainClass: belongs at another level",
        ),
        ("  labels:", "  lables:", "metadata.lables: unknown field; did you mean labels?"),
        (
            "spec:\n",
            "spec:\n  deploymentMode: cluster\n",
            "spec.deploymentMode: must be one of ClientMode, ClusterMode",
        ),
        ("apache.org/v1", "apache.org/v2", "apiVersion: must be spark.apache.org/v1"),
        ("kind: SparkApplication", "kind: SparkApp", "kind: must be SparkApplication"),
        ("name: pi", "name: My_Job", "metadata.name: must be lower-case"),
        ("team-a", "7", "metadata.labels[kueue.x-k8s.io/queue-name]: is read as a number"),
    ],
)
def test_a_slip_is_named_and_spoils_only_its_own_entry(old, new, error):
    code, (refused, planned) = entries(f"{PI.replace(old, new)}---\n{PI}")
    assert (code, planned, refused.keys()) == (1, PLANNED, {"kind", "name", "namespace", "error"})
    assert refused["error"].startswith(error)


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (PI.replace("  mainClass", "\tmainClass"), "indent with spaces"),
        (PI.replace("A JVM", "Zürich").encode("cp1252"), "save it as UTF-8"),
        ("just words", "not a Kubernetes object"),
        (f"```yaml\n{PI}```\n", "remove the ``` lines"),
        (PI.replace("apiVersion: ", "apiVersion:\u00a0"), "non-breaking spaces"),
        ("# only a comment\n", "it is empty"),
        (BOMB, "has over 2,000,000 values"),
        ("[" * 500 + "]" * 500, "nests deeper"),
        ("a: &a [*a]", "nests deeper"),
        ("a: !!int 1.5", "a value cannot be read"),
        (f"a: !!float {'1' * 101}", "a number that JSON cannot hold"),
    ],
    ids=[
        "tab",
        "encoding",
        "prose",
        "fence",
        "nbsp",
        "empty",
        "aliases",
        "nesting",
        "cycle",
        "wrong-tag",
        "long-number",
    ],
)
def test_an_unreadable_file_is_one_line(content, problem):
    code, output, errors = plan(content)
    (line,) = errors.splitlines()
    assert (code, output, problem in line) == (1, "", True), line


def test_the_text_shows_each_sum_and_keeps_control_characters_out():
    hostile = json.dumps(
        application("bad", conf={"spark.kubernetes.driver.label.\x1b[2J[red]": "x"})
    )
    code, output, _ = plan(f"{PI}---\n{hostile}")

    assert code == 1
    assert "1024 heap + 384 overhead" in output
    assert "Total: 4 cpu, 5632Mi memory" in output
    assert r"label.\x1b[2J[red]: " in output


def test_objects_lists_all_that_would_be_created():
    _, (entry,) = entries(PI, "--objects")
    assert [(each["kind"], each["metadata"]["name"]) for each in entry["objects"]] == [
        ("Workload", "sparkapplication-pi"),
        ("Pod", "pi-0-driver"),
        ("Service", "pi-0-driver-svc"),
        ("NetworkPolicy", "pi-0-policy"),
        ("ConfigMap", "pi-0-driver-podspec-conf-map"),
        ("ConfigMap", "pi-0-spark-drv-conf-map"),
    ]
    assert {each["metadata"]["namespace"] for each in entry["objects"]} == {"default"}
    printed = plan(PI, "--objects")[1].partition("---\n")[2]
    assert list(yaml.safe_load_all(printed)) == entry["objects"]


@pytest.mark.parametrize(
    "path", sorted((PROJECT / "examples").glob("*.yaml")), ids=lambda path: path.name
)
def test_the_examples_are_valid(path):
    code, planned = entries(path.read_bytes())
    assert (code, len(planned)) == (0, path.read_text().count("apiVersion: spark"))


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_every_kind_refuses_a_deadline_that_is_no_number(kind):
    manifest = kind.manifest(annotations={"sparkgate.io/admission-timeout-seconds": "soon"})
    code, (entry,) = entries(json.dumps(manifest))
    assert code == 1
    assert entry["error"].startswith("metadata.annotations[sparkgate.io/admission-timeout-seconds]")


def test_a_name_that_the_locale_cannot_print_is_escaped(tmp_path):
    (tmp_path / "job.yaml").write_text(PI.replace("name: pi", "name: café"))
    result = CliRunner(charset="ascii").invoke(app, ["plan", str(tmp_path / "job.yaml")])
    assert "caf\\xe9" in result.stdout


@pytest.mark.parametrize(
    "content",
    [
        PI + '    spark.executor.instances: "4"\n',
        json.dumps(yaml.safe_load(PI)).replace(
            's": "3"', 's": "3", "spark.executor.instances": "4"'
        ),
    ],
    ids=["yaml", "json"],
)
def test_of_a_repeated_key_the_last_counts_as_in_kubectl(content):
    code, (entry,) = entries(content)
    assert (code, entry["podSets"][1]["count"]) == (0, 4)
    assert entry["warnings"][0].startswith("spec.sparkConf.spark.executor.instances appears twice")


def test_a_folder_is_summed_up_by_namespace_against_the_queues_in_it(tmp_path):
    def job(name, namespace="default", **fields):
        manifest = kubeflow_application(name, queue="team-a", **fields)
        return yaml.dump(manifest | {"metadata": manifest["metadata"] | {"namespace": namespace}})

    files = {
        "queues.yaml": (PROJECT / "examples" / "queues.yaml").read_text(),
        "fine.yml": job("fine"),
        "more/huge.yaml": job("huge", executor_fields={"instances": 9}),
        "more/other.yaml": job("odd", "b", conf={"spark.master": "yarn"}),
        "more/old.yaml": job("old", "b", sparkVersion="2.4.8"),
        "more/notes.yaml": "- just\n- words\n",
        ".git/hidden.yaml": job("hidden"),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    result = CliRunner().invoke(app, ["plan", str(tmp_path), "--summary", "-o", "json"])
    names = {
        each.pop("namespace"): {group: [j["name"] for j in jobs] for group, jobs in each.items()}
        for each in json.loads(result.stdout)
    }
    assert (result.exit_code, result.stderr) == (1, "")
    assert names == {
        "b": {"same": [], "differs": ["odd"], "refused": ["old"], "neverFits": []},
        "default": {"same": ["fine"], "differs": [], "refused": [], "neverFits": ["huge"]},
    }
    text = CliRunner().invoke(app, ["plan", str(tmp_path)]).stdout
    assert f"(in {tmp_path}/more/old.yaml)" in text
    assert text.splitlines()[-3] == "Namespace default: 1 as before, 1 never fits"


def test_one_unreadable_file_does_not_hide_the_others(tmp_path):
    (tmp_path / "a.yaml").write_text("a: [")
    (tmp_path / "b.yaml").write_text(PI)
    result = CliRunner().invoke(app, ["plan", str(tmp_path), "-o", "json"])
    assert (result.exit_code, len(json.loads(result.stdout))) == (1, 1)
    assert f"cannot read {tmp_path}/a.yaml" in result.stderr


def test_a_long_run_says_how_far_it_is(monkeypatch):
    monkeypatch.setattr("controller.cli.output._PROGRESS_EVERY", 0)
    assert "Planned jobs: 1 of 2" in plan(f"{PI}---\n{PI}")[2]
