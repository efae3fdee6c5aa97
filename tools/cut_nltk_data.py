"""Rebuild ptem_spark/corpus/data from a full copy of NLTK's data.

Usage: python tools/cut_nltk_data.py NLTK_DATA_FOLDER
"""

import shutil
import sys
import zipfile
from pathlib import Path

PACKAGE_DATA = Path(__file__).parent.parent / "ptem_spark" / "corpus" / "data"
NOUN_FILES = {"lexnames", "index.noun", "noun.exc", "LICENSE"}


def cut(corpora: Path) -> None:
    with zipfile.ZipFile(PACKAGE_DATA / "wordnet-nouns.zip", "w") as archive:
        for path in sorted((corpora / "wordnet").iterdir()):
            # NLTK's reader opens every file, but lemmatizes nouns from three of them.
            content = path.read_bytes() if path.name in NOUN_FILES else b""
            archive.writestr(zipfile.ZipInfo(path.name), content, zipfile.ZIP_DEFLATED, 9)
    shutil.copyfile(corpora / "wordnet" / "LICENSE", PACKAGE_DATA / "WORDNET-LICENSE")
    shutil.copytree(corpora / "stopwords", PACKAGE_DATA / "stopwords", dirs_exist_ok=True)


if __name__ == "__main__":
    cut(Path(sys.argv[1]) / "corpora")
