// Package layout tests the rules of the repository's layout.
package layout
