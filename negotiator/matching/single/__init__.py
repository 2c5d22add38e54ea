"""One expression on one pair of ads, by HTCondor's own ClassAd library."""
