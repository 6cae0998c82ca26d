"""The papers' claims, and the comparisons that test each."""

from studies.claims import degre, doctor, gini

BY_PAPER = {"gini": gini.CLAIMS, "doctor": doctor.CLAIMS, "degre": degre.CLAIMS}
