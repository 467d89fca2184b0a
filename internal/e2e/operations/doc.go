// Package operations tests what an operator does with whole servers: watching
// them, backing up, migrating, rotating the key, and running out of disk.
package operations
