"""A fit that needs no data."""

from ptem_spark.pipeline.fit import fit_source
from ptem_spark.pipeline.job import Outcome, attempt
from ptem_spark.pipeline.simulate import write_forum
from ptem_spark.settings import Execution, Settings
from ptem_spark.simulation.draw import ORIGIN
from ptem_spark.simulation.settings import Simulation

FORUM = Simulation(
    users=400,
    answers_per_user=20,
    topics=8,
    vocabulary="readable",
    days=100,
    intercept=0.5,
    popularity=0.0,
    alpha=0.5,
    shared_skill=0.5,
    activity_spread=0.7,
    length_spread=0.5,
)
TRUTH = (
    f"This forum is simulated, with {FORUM.topics} topics and no popularity effect at all. Half of "
    "its users' expertise is general skill, which the paper's model can mistake for one."
)


def demo(output: str, execution: Execution) -> tuple[Outcome, str]:
    with attempt(output, execution) as job:
        forum = job.draft.scratch / "simulated-forum"
        write_forum(forum, FORUM, execution)
        return job.finish(fit_source(job, forum.qualified, Settings(origin=ORIGIN))), TRUTH
