//go:build docker

package logtest

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"
)

const (
	kafkaImage = "apache/kafka:4.4.0"
	kafkaPort  = "9092/tcp"
	// The broker must advertise a port that Docker picks only on starting the
	// container, so it waits for this script.
	startScript = "/tmp/start-kafka"
)

// One container serves the test binary. Testcontainers' reaper removes it.
var container = sync.OnceValues(startContainer)

func startBrokers(t testing.TB) []string {
	t.Helper()
	addr, err := container()
	if err != nil {
		t.Fatalf("start Kafka in Docker: %v", err)
	}
	return []string{addr}
}

func startContainer() (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	c, err := testcontainers.Run(ctx, kafkaImage,
		testcontainers.WithExposedPorts(kafkaPort),
		testcontainers.WithEntrypoint("sh"),
		testcontainers.WithCmd("-c", fmt.Sprintf("until grep -qs docker/run %s; do sleep 0.1; done; exec sh %[1]s", startScript)),
		testcontainers.WithEnv(map[string]string{
			"KAFKA_NODE_ID":                                  "1",
			"KAFKA_PROCESS_ROLES":                            "broker,controller",
			"KAFKA_CONTROLLER_QUORUM_VOTERS":                 "1@localhost:9093",
			"KAFKA_CONTROLLER_LISTENER_NAMES":                "CONTROLLER",
			"KAFKA_INTER_BROKER_LISTENER_NAME":               "INSIDE",
			"KAFKA_LISTENERS":                                "OUTSIDE://:9092,CONTROLLER://:9093,INSIDE://:9094",
			"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP":           "OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,INSIDE:PLAINTEXT",
			"KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR":         "1",
			"KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR": "1",
			"KAFKA_TRANSACTION_STATE_LOG_MIN_ISR":            "1",
			"KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS":         "0",
		}),
	)
	if err != nil {
		return "", err
	}
	if err := wait.ForMappedPort(kafkaPort).WaitUntilReady(ctx, c); err != nil {
		return "", err
	}
	addr, err := c.PortEndpoint(ctx, kafkaPort, "")
	if err != nil {
		return "", err
	}
	script := fmt.Sprintf("export KAFKA_ADVERTISED_LISTENERS=OUTSIDE://%s,INSIDE://localhost:9094\nexec /etc/kafka/docker/run\n", addr)
	if err := c.CopyToContainer(ctx, []byte(script), startScript, 0o644); err != nil {
		return "", err
	}
	return addr, wait.ForLog("Kafka Server started").WithStartupTimeout(3*time.Minute).WaitUntilReady(ctx, c)
}
