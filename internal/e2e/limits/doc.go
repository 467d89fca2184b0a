// Package limits tests the limits of docs/limits.md at their boundaries, through the HTTP API.
package limits
