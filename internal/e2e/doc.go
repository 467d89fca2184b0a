// Package e2e tests whole servers through their public interfaces.
package e2e
