"""Every study of docs/validation.md. Name studies to run only those; --textbook fits that model."""

import posterior_real
import posterior_simulated
from common import main

if __name__ == "__main__":
    main(*posterior_real.STUDIES, *posterior_simulated.STUDIES)
