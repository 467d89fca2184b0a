// Package samples has only tests. They take the code out of docs/receivers.md
// and run it as printed. They need the folder that .ci/samples installs.
package samples
