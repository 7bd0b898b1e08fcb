version: "2"
run:
  build-tags: [hostd_crash]
linters:
  default: standard
  enable: [copyloopvar, errorlint, gocritic, misspell, nilerr, unconvert, usetesting, wastedassign]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-same-issues: 0
  max-issues-per-linter: 0
