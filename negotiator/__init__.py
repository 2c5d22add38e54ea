"""A drop-in condor_negotiator. The two programs are the public interface; every module here is internal."""
