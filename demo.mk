# Learns from the automatic labels of simulated patients, and is scored on the true labels of others.
# The id key stays in $(DEMO), so that deleting that folder removes every trace.
DEMO_STEPS ?= 3000
DEMO_MINUTES ?= 7

demo: export ANGIOFLOW_HOME := $(abspath $(DEMO))/private
demo: $(READY)
	test -f $(DEMO)/cohort/manifest.csv || $(BIN)/angioflow phantom -o $(DEMO)/cohort --studies 8 --held-out 2
	$(BIN)/angioflow run $(DEMO)/cohort -o $(DEMO)/workspace --steps $(DEMO_STEPS) --minutes $(DEMO_MINUTES)
