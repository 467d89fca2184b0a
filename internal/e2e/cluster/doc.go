// Package cluster tests several nodes on one Kafka. The quick tests run nodes
// in this process. The fault suite breaks real processes and real brokers, and
// runs only if HOOKLOG_TEST_FAULTS is short or long.
package cluster
