// Package domain holds Hooklog's rules: events, endpoints, deliveries,
// retries, roles and plans. It does no I/O and reads no clock or random
// source; time and jitter arrive as arguments.
package domain
