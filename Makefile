export CGO_ENABLED := 0
export AWS_EC2_METADATA_DISABLED := true

LINT_VERSION := v2.15.0
LINT := $(CURDIR)/.tools/golangci-lint-$(LINT_VERSION)/golangci-lint
FUZZTIME ?= 20s
SEED ?= 0
SEEDS ?= 200
SOAK ?= 10m
SIMULATE := go run ./internal/testing/simulate
RACE ?= ./...

# A commit with no tag is named as Go names it.
VERSION ?= $(shell git describe --tags --exact-match --dirty --match 'v[0-9]*' 2>/dev/null || \
	TZ=UTC git show --no-patch --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=v0.0.0-%cd-%h)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
DIST ?= dist
TRIMPATH ?= true

.PHONY: build release test race race-sim lint portable sim cover replay soak mutants model tck fuzz bench figures

# The tag leaves out what Google's SDK needs only to speak gRPC.
build:
	go build -tags disable_grpc_modules -o picket ./cmd/picket

# The folders in a Debian package take their modes from the umask.
release:
	umask 022 && go run -C deploy/release . -source "$(CURDIR)" -out "$(abspath $(DIST))" -version "$(VERSION)" -trimpath=$(TRIMPATH) $(PLATFORMS)

# On a fresh machine the tests in test/ also build etcd and Picket, which can take them past the default timeout.
test:
	go test ./...
	scripts/install-servers
	cd test && go test -count=1 -timeout 30m ./...

# A synctest bubble's timers share one context of the race detector, which crashes if two threads use it at once.
# The detector goes by what is synchronized and not by what overlaps, so it does its work on one.
race:
	CGO_ENABLED=1 go test -race -cpu 1 -timeout 30m -skip 'AtEveryRequest|LargerThanTheCaches|AgreesWithAMap|ALargeCell|LevelsOff|MoverThatWakes|BusyLSMsStay' $(RACE)

race-sim:
	CGO_ENABLED=1 $(SIMULATE) -race -seed $(SEED) -seeds $(SEEDS)

lint: $(LINT)
	for module in . test deploy/release; do (cd $$module && go vet ./... && $(LINT) run ./... && go mod tidy -diff) || exit; done

$(LINT):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

portable:
	GOOS=darwin GOARCH=arm64 go build ./...
	GOOS=windows GOARCH=amd64 go build ./...

sim:
	$(SIMULATE) -seed $(SEED) -seeds $(SEEDS)

cover:
	$(SIMULATE) -cover -seed $(SEED) -seeds $(SEEDS)

replay:
	@$(SIMULATE) -replay -seed $(SEED) -seeds $(SEEDS)

soak:
	$(SIMULATE) -soak $(SOAK) -seed $$(date +%s)000

mutants:
	$(SIMULATE) -mutants -record=$(or $(RECORD),0) -only "$$ONLY"

model:
	scripts/check-model

# The runner is in another module, so it is given the folder's whole path.
tck:
	@folder=$$(CDPATH= cd "$${TCK:?give the folder of the feature files, as in make tck TCK=folder}" && pwd) && \
		go run -C test ./tck -only "$$ONLY" "$$folder"

fuzz:
	git grep -o '^func Fuzz\w*' -- '*_test.go' | while IFS=': ' read -r file _ target; do \
		go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) "./$$(dirname $$file)" || exit; done

bench:
	scripts/install-servers
	cd test && go test -run '^$$' -bench Versus -benchtime 1x -timeout 1h .

figures:
	scripts/install-servers
	go test -run '^$$' -bench . -benchtime 5s -timeout 1h . ./reconcile ./internal/storage/tables
	cd test && go test -run '^$$' -bench . -skip Versus -benchtime 1x -timeout 3h .
