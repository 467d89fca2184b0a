//go:build !docker

package logtest

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
)

func startBrokers(t testing.TB) []string {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	if err != nil {
		t.Fatalf("start a fake Kafka: %v", err)
	}
	t.Cleanup(cluster.Close)
	return cluster.ListenAddrs()
}
