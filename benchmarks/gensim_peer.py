# /// script
# requires-python = "<3.14"
# dependencies = ["gensim==4.4.0"]
# ///
"""gensim's author-topic model, from JSON to JSON. It has no build for our Python, so uv runs it."""

import json
import sys
import time
from collections import Counter

from gensim.models import AuthorTopicModel

if __name__ == "__main__":
    documents, written, words, topics, passes = json.load(sys.stdin)
    bags = [sorted(Counter(document).items()) for document in documents]
    started = time.perf_counter()
    model = AuthorTopicModel(
        bags,
        topics,
        {word: str(word) for word in range(words)},
        written,
        passes=passes,
        alpha=50 / topics,
        eta=0.01,
        eval_every=0,
        random_state=1,
    )
    seconds = time.perf_counter() - started
    fitted = model.author2id, model.state.gamma.tolist(), model.get_topics().tolist()
    json.dump([seconds, *fitted], sys.stdout)
