"""All that a user has answered, modelled or not, as the vote models need it.

A shard has it in the column `history`, on the row of each user's first modelled answer.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ptem_spark.common.arrays import offsets_of

OF_DOCUMENTS = ("time", "votes", "popularity")
"""Facts that the modelled answers' rows keep too."""
OF_HISTORY = {
    "is_modelled": pa.bool_(),
    **dict.fromkeys(("points", "points_as_of", "popularity_as_of"), pa.float64()),
    **dict.fromkeys(("accepted", "is_best", "is_wiki", "is_asker"), pa.int8()),
    **dict.fromkeys(("order", "thread_answers"), pa.int32()),
    **dict.fromkeys(("delay", "length", "views", "question_votes", "other_votes"), pa.float32()),
}


def with_histories(answers: pa.Table) -> pa.Table:
    """The modelled ones. `answers` is in order of user and time, and each user has a modelled one."""
    facts = {name: answers[name] for name in OF_DOCUMENTS}
    facts |= {name: answers[name].cast(kind, safe=False) for name, kind in OF_HISTORY.items()}
    documents = answers.filter(answers["is_modelled"]).drop_columns(list(OF_HISTORY))
    ends, document_ends = (
        pc.run_end_encode(table["user_id"].combine_chunks(), run_end_type=pa.int64()).run_ends
        for table in (answers, documents)
    )
    lengths = np.zeros(len(documents), np.int64)
    lengths[np.append(0, document_ends)[:-1]] = np.diff(ends, prepend=0)
    rows = pa.table(facts).combine_chunks().to_struct_array().chunk(0)
    return documents.append_column(
        "history", pa.LargeListArray.from_arrays(offsets_of(lengths), rows)
    )
