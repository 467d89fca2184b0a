// Package features tests the firehose, replays and an endpoint's controls through the HTTP API.
package features
