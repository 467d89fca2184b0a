// Package manual tests the README and the pages under docs: their commands run
// as printed, and their links lead somewhere.
package manual
