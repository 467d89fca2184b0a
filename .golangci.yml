version: "2"
run:
  timeout: 10m
linters:
  # On top of the standard five: errcheck, govet, ineffassign, staticcheck, unused.
  enable:
    - errorlint
    - misspell
    - unconvert
    - wastedassign
  exclusions:
    presets:
      # Close and Fprint errors that nobody could act on.
      - std-error-handling
formatters:
  enable:
    - gofmt
