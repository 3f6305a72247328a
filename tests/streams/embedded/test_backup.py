import pytest

from tests.support.core import LARGE, SECRET, SMALL, START_MS, config_of, seeded_log
from tests.support.gateway import write_config
from tests.support.topics import store
from turnout.domain.errors import TurnoutError
from turnout.domain.times import DAY_MS
from turnout_cli.backup import backup
from turnout_streams.embedded.backup import back_up
from turnout_streams.embedded.engine import stored_state


@pytest.fixture
def data_dir(tmp_path):
    store(config_of(data_dir=str(tmp_path / "data")), seeded_log(0, 5), START_MS)
    return tmp_path / "data"


@pytest.mark.parametrize("exists", [False, True])
def test_a_copy_goes_into_a_new_or_an_empty_folder(data_dir, exists):
    out = data_dir.with_name("out")
    if exists:
        out.mkdir()
    assert back_up(data_dir, out) == list(out.iterdir())
    copied, original = (stored_state(each).log("default").day(START_MS // DAY_MS) for each in (out, data_dir))
    assert copied == original is not None


def test_nothing_is_overwritten(data_dir):
    for out in (data_dir, data_dir / "turnout.sqlite3"):
        with pytest.raises(TurnoutError, match="exists already"):
            back_up(data_dir, out)


@pytest.mark.parametrize(
    ("content", "cause"), [(None, "nothing to back up"), (b"no database" * 99, "turnout.sqlite3")]
)
def test_a_missing_or_a_damaged_database_leaves_no_copy(tmp_path, content, cause):
    (tmp_path / "data").mkdir()
    if content:
        (tmp_path / "data/turnout.sqlite3").write_bytes(content)
    with pytest.raises(TurnoutError, match=cause):
        back_up(tmp_path / "data", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_with_kafka_it_says_where_the_state_is(tmp_path):
    settings = {"secret": SECRET, "kafka": {"bootstrap_servers": "127.0.0.1:1"}}
    with pytest.raises(TurnoutError, match="the state is in Kafka's topics"):
        backup(tmp_path / "out", write_config(tmp_path, [SMALL, LARGE], settings))
