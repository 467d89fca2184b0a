package destination_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/consumers/httpclient"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

const testMaxMessageBytes = 100_000

func TestKafka(t *testing.T) {
	t.Parallel()
	brokers := logtest.Brokers(t)
	newReceiver := func(t *testing.T) receiver {
		return newTopicReceiver(t, brokers, formatPlaintextBrokers(brokers), testMaxMessageBytes)
	}
	runConformanceSuite(t, newReceiver)
	t.Run("missing topic", func(t *testing.T) {
		assertResults(t, newReceiver(t).withSetting(t, "topic", newName()).open(t, nil), newSmallBatch(2), "F", "create the topic")
	})
	// The bootstrap address is allowed and leads to the broker, which advertises one that is not.
	t.Run("address policy covers advertised brokers", func(t *testing.T) {
		const bootstrap = "192.0.2.1:9092"
		d := newReceiver(t).withSetting(t, "brokers", bootstrap).openWith(t, httpclient.Config{
			Allow: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")},
			Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
				if address != bootstrap {
					t.Errorf("dialed %s", address)
				}
				return new(net.Dialer).DialContext(ctx, network, brokers[0])
			},
		}, assert.Timeout)
		assertResults(t, d, newSmallBatch(2), "F", "blocked by the address policy")
	})
}

func TestKafkaWithTLSAndSASL(t *testing.T) {
	t.Parallel()
	secureBrokers := strings.Join(logtest.SecureBrokers(t, "HOOKLOG_TEST_SASL_BROKERS"), ",")
	r := newTopicReceiver(t, logtest.Brokers(t), fmt.Sprintf(`"brokers":%q,"username":%q,"password":%q`,
		secureBrokers, os.Getenv("HOOKLOG_TEST_SASL_USER"), os.Getenv("HOOKLOG_TEST_SASL_PASSWORD")), testMaxMessageBytes)
	assertResults(t, r.open(t, nil), newSmallBatch(1), "F", "trusted authority")
	r.auth.TLS = &domain.ClientTLS{CA: string(assert.Must(os.ReadFile(os.Getenv("HOOKLOG_TEST_KAFKA_CA"))))}
	assertResults(t, r.withSetting(t, "password", marker).open(t, nil), newSmallBatch(1), "F", "config.password")
	items := newSmallBatch(3)
	for i, mechanism := range []string{"plain", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		assertResults(t, r.withSetting(t, "sasl_mechanism", mechanism).open(t, nil), items[i:i+1], "S")
	}
	r.assertStored(t, items)
}

func TestEveryBootstrapBrokerIsCheckedOnSaving(t *testing.T) {
	s := testutil.StartServer(t)
	workspace := s.CreateWorkspace("")
	// The endpoint is paused, so nothing connects.
	path, _ := s.CreateWebhook(workspace, "", `"kind":"kafka","status":"paused","config":{"brokers":"127.0.0.1:1,127.0.0.1:2","topic":"t","username":"u","password":"p"}`)
	s.ExpectJSON(200, "PATCH", path, `{"config":{"brokers":"127.0.0.1:2"}}`, `{"url":"kafka://127.0.0.1:2/t"}`)
	s.ExpectJSON(422, "PATCH", path, `{"config":{"brokers":"127.0.0.1:2,127.0.0.1:3"}}`, `{"field":"config.password"}`)
	s.ExpectJSON(422, "PATCH", path, `{"config":{"brokers":"127.0.0.1:2,10.0.0.1:3","password":"p"}}`, `{"field":"config.brokers"}`)
	s.Expect(422, "PATCH", path, `{"headers":{"A":"b"}}`, "does not use HTTP")
}
