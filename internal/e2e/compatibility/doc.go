// Package compatibility tests that data written by released binaries still
// opens whole. Each directory of testdata holds one release's fixtures.
package compatibility
