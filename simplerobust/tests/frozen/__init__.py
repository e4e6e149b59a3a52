"""What released versions stored, which every later one must open. An archive here is never made again.

``format1.tar.xz`` is of commit bbeec30, without its logs and reports, and with paths made relative:

data                  640 simulated particles of box 24 in two states, a reference, and 24 class averages
finished, stopped     ``refine data/particles.star --reference data/reference.mrc --max-rounds 4``: whole, and
                      interrupted as its second round began
general_*, linear_*   ``cavg analyze`` by general or chunk_default_v2, ``learn`` from that table, and ``apply``
                      of the learned model
project               a Scipion project with a finished run of each protocol, and a stopped refinement
"""

import shutil
from pathlib import Path


def thaw(folder):
    shutil.unpack_archive(Path(__file__).with_name("format1.tar.xz"), folder)
    return folder
