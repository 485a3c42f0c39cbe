import functools
import logging
import re
import sqlite3
import subprocess
import sys
import textwrap
import types
from dataclasses import dataclass
from unittest import mock

import pytest
import yaml
from pydantic_evals.evaluators import Contains, LLMJudge

from spanlab.evals.evaluators import sources
from spanlab.evals.evaluators.evaluator import metric
from spanlab.evals.evaluators.fingerprint import digest, fingerprint
from spanlab.model import ConfigError


def of_source(source):
    module = types.ModuleType("a_suite_file")
    with mock.patch.dict(sys.modules, a_suite_file=module):
        exec(compile(textwrap.dedent(source), "suite.py", "exec"), vars(module))
        return fingerprint(module.check, metric())


def validating(definitions):
    imports = "from dataclasses import dataclass, field\nfrom typing import *\nfrom pydantic import *"
    return f"{imports}\n{definitions}\ndef check(ctx): return bool(TypeAdapter(R).validate_json(ctx.output))"


EDITS = {
    "a constant": ("def check(ctx): return 'a' in ctx.output", "'a'", "'b'"),
    "an operator": ("def check(ctx): return 'a' in ctx.output", " in ", " not in "),
    "a number's type": ("def check(ctx): return ctx.output is 1", "is 1", "is True"),
    "a method": ("def check(ctx): return ctx.output.islower()", "islower", "isupper"),
    "a default": ("def check(ctx, n=1): return len(ctx.output) > n", "n=1", "n=2"),
    "a global": ("WORD = 'a'\ndef check(ctx): return WORD in ctx.output", "'a'", "'b'"),
    "a nested global": ("W = {'k': ['a']}\ndef check(ctx): return all(w in ctx.output for w in W['k'])", "'a'", "'b'"),
    "a helper": ("def n(): return 1\ndef m(): return n()\ndef check(ctx): return m() > 0", "return 1", "return 0"),
    "a closure": ("def make(w): return lambda ctx: w in ctx.output\ncheck = make('a')", "'a'", "'b'"),
    "a partial": ("from functools import partial\ncheck = partial(lambda w, ctx: w in ctx.output, 'a')", "'a'", "'b'"),
    "a pattern's flags": (
        "import re\nP = re.compile('a', re.I)\ndef check(ctx): return bool(P.match(ctx))",
        "re.I",
        "0",
    ),
    "a cached helper": (
        "import functools\n@functools.cache\ndef n(): return 1\ndef check(c): return n()",
        "n 1",
        "n 0",
    ),
    "a decorated function": (
        """
        import functools
        def loud(f):
            @functools.wraps(f)
            def inner(ctx): return f(ctx)
            return inner
        @loud
        def check(ctx): return 1
        """,
        "return 1",
        "return 0",
    ),
    "a base class": (
        """
        class Base:
            LIMIT = 1
            @property
            def limit(self): return self.LIMIT
        class Check(Base):
            def __call__(self, ctx): return len(ctx.output) > self.limit
        check = Check()
        """,
        "LIMIT = 1",
        "LIMIT = 2",
    ),
    "an instance": (
        """
        class Check:
            __slots__ = ("n",)
            def __init__(self, n): self.n = n
            def run(self, ctx): return len(ctx.output) > self.n
        check = Check(1).run
        """,
        "Check(1)",
        "Check(2)",
    ),
    "a schema": (
        """
        from pydantic import BaseModel, Field
        class Reply(BaseModel):
            age: int = Field(ge=1)
        def check(ctx): return bool(Reply.model_validate_json(ctx.output))
        """,
        "ge=1",
        "ge=2",
    ),
    "a nested schema": (
        """
        from pydantic import BaseModel
        class Inner(BaseModel):
            age: int
        class Reply(BaseModel):
            people: list[Inner]
        def check(ctx): return bool(Reply.model_validate_json(ctx.output))
        """,
        "age: int",
        "age: str",
    ),
    "a validator": (
        """
        from typing import Annotated
        from pydantic import AfterValidator, BaseModel
        class Reply(BaseModel):
            age: Annotated[int, AfterValidator(lambda n: 1 / (n - 1))]
        def check(ctx): return bool(Reply.model_validate_json(ctx.output))
        """,
        "n - 1",
        "n - 2",
    ),
    "a validator's field": (
        """
        from pydantic import BaseModel, field_validator
        class Reply(BaseModel):
            a: str
            b: str
            @field_validator("a")
            @classmethod
            def whole(cls, text): return int(text)
        def check(ctx): return bool(Reply.model_validate_json(ctx.output))
        """,
        '("a")',
        '("b")',
    ),
    "a TypedDict": (
        """
        from pydantic import TypeAdapter
        from typing_extensions import TypedDict
        class Reply(TypedDict):
            age: int
        def check(ctx): return bool(TypeAdapter(Reply).validate_json(ctx.output))
        """,
        "age: int",
        "age: str",
    ),
    "a dataclass's default": (
        "import dataclasses\n@dataclasses.dataclass\nclass Limits:\n n: int = 1\ndef check(ctx): return Limits().n > 1",
        "= 1",
        "= 2",
    ),
    "an enum": ("import enum\nclass E(enum.Enum): A = 1\ndef check(ctx): return ctx.output == E.A.value", "= 1", "= 2"),
    "a string's subclass": ("class W(str): pass\nw = W('a')\ndef check(ctx): return w in ctx.output", "'a'", "'b'"),
    "a slice": ("def check(ctx): return ctx.output[:3] == 'yes'", ":3", ":4"),
    "a small number": ("def check(ctx): return len(ctx.output) > 3", "3", "4"),
    "a common constant": ("def check(ctx): return ctx.output is True", "True", "False"),
    "a parameter's kind": ("def h(a, b): return b\ndef check(ctx): return h(ctx, 1)", "a, b", "a, *b"),
    "a type alias": (validating("type R = Literal['a']"), "'a'", "'b'"),
    "a NewType": (validating("R = NewType('R', int)"), ", int", ", str"),
    "a function's annotation": (validating("def R(n: int): return True"), "n: int", "n: str"),
    "a type in quotes": (validating("@dataclass\nclass R: b: 'B'\n@dataclass\nclass B: n: int"), "n: int", "n: str"),
    "a type defined later": (validating("@dataclass\nclass R: b: B\n@dataclass\nclass B: n: int"), "n: int", "n: str"),
    "a field's options": (validating("@dataclass\nclass R: n: int = field(compare=True)"), "=True", "=False"),
    "a model's constant": (validating("class R(BaseModel): MOST: ClassVar[int] = 1"), "= 1", "= 2"),
    "a model's private value": (validating("class R(BaseModel): _most: int = 1"), "= 1", "= 2"),
}
if sys.version_info >= (3, 15):
    EDITS["a lazy import"] = ("lazy import math as m\ndef check(ctx): return m.__name__", "math", "json")


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize(("source", "old", "new"), EDITS.values(), ids=EDITS)
def test_an_edit_changes_the_fingerprint_and_nothing_else_does(source, old, new):
    assert old in source
    before = of_source(source)
    assert before is not None
    assert of_source("\n\n" + source) == before
    assert of_source(source.replace(old, new)) not in (before, None)


@pytest.mark.parametrize(
    "source",
    [
        "def check(ctx): return ctx.output in open('words.txt').read()",
        "from pathlib import Path\ndef check(ctx): return ctx.output in Path('words.txt').read_text()",
        "import os\ndef check(ctx): return ctx.output == os.environ['WORD']",
        "from os import getenv as setting\ndef check(ctx): return ctx.output == setting('WORD')",
        "import datetime\ndef check(ctx): return str(datetime.date.today()) in ctx.output",
        "import os\ndef check(ctx): return len(ctx.output) < os.path.getsize('words.txt')",
        "import os\ndef check(ctx): return os.path.expandvars('$WORD') in ctx.output",
        "from pathlib import Path\ndef check(ctx): return Path('out', ctx.output).is_file()",
        "import linecache\ndef check(ctx): return linecache.getline('words.txt', 1) in ctx.output",
        "import configparser\ndef check(ctx): return bool(configparser.ConfigParser().read('limits.ini'))",
        "import sys\ndef check(ctx): return sys.modules['words'].WORD in ctx.output",
        "import time\ndef check(ctx): return time.time() > 0",
        "import mimetypes\ndef check(ctx): return mimetypes.guess_type(ctx.output)[0] == 'image/png'",
        "from os import access\ndef check(ctx): return access(ctx.output, 0)",
        "from xml.etree.ElementTree import parse\ndef check(ctx): return ctx.output == parse('a.xml').getroot().text",
        "def check(ctx):\n import random\n return random.random()",
        "from spanlab.evals import Judge\ndef check(ctx): return Judge('kind').judge(ctx.output).passed",
        "from typing import TypedDict\nclass R(TypedDict): a: NotImported\ndef check(ctx): return R",
        "import threading\nlock = threading.Lock()\ndef check(ctx): return lock.locked()",
        "words = iter('ab')\ndef check(ctx): return next(words) in ctx.output",
    ],
)
def test_what_reads_the_outside_world_has_no_fingerprint(source):
    assert of_source(source) is None


def test_a_module_value_that_is_named_at_run_time_is_followed():
    module = types.ModuleType("words")

    def check(ctx):
        return getattr(module, ctx.name) in ctx.output

    seen = []
    for module.WORD in "a", "b", "a":
        seen.append(digest(check))
    assert None not in seen
    assert seen[0] == seen[2] != seen[1]


def test_a_connection_has_no_fingerprint_but_a_logger_does():
    database, log = sqlite3.connect(":memory:"), logging.getLogger("checks")
    assert digest(lambda ctx: database.execute("select 1")) is None
    assert digest(lambda ctx: log.info("x")) is not None
    database.close()


def test_named_files_are_part_of_the_fingerprint(project):
    def check(ctx):
        return ctx.output in (project / "data" / "words.txt").read_text()

    settings = metric(reads="data")
    with pytest.raises(ConfigError, match="reads data, which does not exist"):
        fingerprint(check, settings)
    (project / "data").mkdir()
    seen = []
    for text in "a", "b", "a":
        (project / "data" / "words.txt").write_text(text)
        seen.append(fingerprint(check, settings))
    assert None not in seen
    assert seen[0] == seen[2] != seen[1]


def test_a_library_is_trusted_once_reads_is_given_and_until_any_package_changes(project, monkeypatch):
    def check(ctx):
        return bool(yaml.safe_load(ctx.output))

    assert fingerprint(check, metric()) is None
    (project / "packages/under_yaml-1.0.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(project / "packages")
    seen = []
    for build in "a", "a", "b":
        (project / "packages/under_yaml-1.0.dist-info/RECORD").write_text(f"under_yaml.py,sha256={build},1")
        sources.library_version.cache_clear()
        sources._installed.cache_clear()
        seen.append(fingerprint(check, metric(reads=[])))
    assert None not in seen
    assert seen[0] == seen[1] != seen[2]


def test_libraries_that_only_compute_need_no_reads():
    source = """
    import collections, json, math, re
    from difflib import SequenceMatcher
    from math import isclose
    from urllib.parse import urlparse
    from pydantic_evals.evaluators import EvaluationReason
    from spanlab.evals import Skip, evaluate
    def check(ctx):
        return collections, json, math, re, SequenceMatcher, isclose, urlparse, EvaluationReason, Skip, evaluate
    """
    assert of_source(source) is not None


def test_upstream_evaluators_differ_by_their_settings(monkeypatch):
    from pydantic_evals.evaluators import llm_as_a_judge

    evaluators = [Contains("a"), Contains("b"), Contains("a", case_sensitive=False), LLMJudge("kind")]
    seen = [digest(one) for one in evaluators]
    monkeypatch.setattr(llm_as_a_judge, "_default_model", "anthropic:claude-haiku-4-5")
    seen.append(digest(LLMJudge("kind")))
    assert None not in seen
    assert len(set(seen)) == 5


def test_a_cycle_and_shared_values_are_described():
    @dataclass
    class Node:
        links: list

    first = Node([])
    first.links += [first, functools.partial(re.search, "a")]
    assert digest(first) == digest(first) != digest(Node([]))


def test_the_fingerprint_is_the_same_in_every_process(project):
    (project / "main.py").write_text(
        textwrap.dedent("""
        from dataclasses import dataclass
        from pydantic import BaseModel
        from pydantic_evals.evaluators import Evaluator
        from spanlab.evals.evaluators.fingerprint import digest

        class Reply(BaseModel):
            text: str

        @dataclass
        class Mentions(Evaluator):
            words: frozenset
            def evaluate(self, ctx):
                return Reply(text=ctx.output).text in self.words or ctx.output in {"x", "y", "z"}

        print(digest(Mentions(frozenset("abcdef"))))
        """)
    )
    runs = [subprocess.Popen([sys.executable, "main.py"], stdout=subprocess.PIPE, text=True) for _ in range(2)]
    first, second = (run.communicate()[0].strip() for run in runs)
    assert first == second
    assert len(first) == 24
