"""Words as character spans, their wordings and stand-ins, and the way back. Nothing here needs torch."""
