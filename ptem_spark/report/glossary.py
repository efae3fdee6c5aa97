"""What the evaluation's page says that its methods and measures are."""

MEANINGS = {
    "AT": "The Author-Topic model: each author has their own mix of topics.",
    "ART": "The Author-Recipient-Topic model: each pair of an asker and a responder has one.",
    "C-AT": "The Correlated Author-Topic model: ART, with who gives whom the best answers.",
    "router": "What the command route uses: a blend of similar text, recent activity, track record, "
    "the asker's past and topics.",
    "answer count": "Whoever has written the most answers comes first.",
    "InDegree": "Whoever has written the most best answers comes first.",
    "recency": "Best answers count, but each for less as it ages.",
    "BM25": "A text search for the question among all that each user has written.",
    "similar threads": "Whoever answered the most similar earlier questions comes first.",
    "InDegree + ART": "A weighted mean of InDegree and ART.",
    "expertise": "The author's expertise on the topic, as the report gives it.",
    "expertise without topics": "Expertise, with one figure for all topics.",
    "shrunk mean": "The mean of the author's log votes, drawn toward the site's.",
    "reputation": "The votes that the author had collected.",
    "score": "What the command score predicts. It also knows the answer's order, delay and length.",
    "PTEM": "The Popularity and Topical Expertise Model, which is the default.",
    "NMF": "scikit-learn's non-negative matrix factorisation, on tf-idf.",
    "LDA": "scikit-learn's latent Dirichlet allocation.",
    "mrr": "Mean reciprocal rank: 1 if the best responder came first, a half if second, and so on.",
    "mrr of all": "The MRR over all the questions, with 0 where the best responder is no candidate.",
    "precision@5": "How often the best responder is among the first 5, and likewise for 1, 10 and 20.",
    "ndcg@10": "How near the top of the first 10 all the responders are, from 0 to 1.",
    "pairs ordered": "The share of pairs of answers to one question that are put in the order of "
    "their votes. 0.5 is chance.",
    "ami": "How well an answer's topic agrees with its question's rarest tag among the site's 30 "
    "commonest, as adjusted mutual information. 0 is chance, and 1 is the same grouping.",
    "largest share": "The share of the answers that are in one topic. Lower is usually better.",
    "log likelihood": "How probable the model finds each held-out word. The chart's perplexity is "
    "e to its negative, so in the chart lower is better.",
}
