package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json/v2"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

// secureConfig uses a listener of `.ci/kafka start --secure`.
func secureConfig(t *testing.T, listeners string) Config {
	seeds := lt.SecureBrokers(t, listeners)
	ca, err := os.ReadFile(os.Getenv("HOOKLOG_TEST_KAFKA_CA"))
	lt.Check(t, err)
	cfg := newConfig(t)
	cfg.SASL = SASL{}
	cfg.Brokers, cfg.TLS = seeds, &tls.Config{RootCAs: x509.NewCertPool()}
	cfg.TLS.RootCAs.AppendCertsFromPEM(ca)
	return cfg
}

func useEveryClient(t *testing.T, l *Log) {
	lt.Append(t, l, lt.In, "appended")
	lt.Check(t, lt.Claim(t, l, 0).Commit(lt.Context(t), lt.Records(lt.In, "committed")))
	lt.ExpectValues(t, lt.ReadAll(t, l, lt.In), "appended", "committed")
	new(ownerTracker).join(t, l, true).awaitCount(2)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	cfg := secureConfig(t, "HOOKLOG_TEST_TLS_BROKERS")
	useEveryClient(t, open(t, cfg))
	cfg.TLS = &tls.Config{RootCAs: x509.NewCertPool()}
	_ = expectOpenError(t, cfg, "certificate")
}

func TestSASL(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{"plain", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			cfg := secureConfig(t, "HOOKLOG_TEST_SASL_BROKERS")
			cfg.SASL = testUser(mechanism)
			useEveryClient(t, open(t, cfg))
			cfg.SASL.Password = "not-the-password"
			if err := expectOpenError(t, cfg, "SASL_AUTHENTICATION_FAILED"); strings.Contains(err.Error(), cfg.SASL.Password) {
				t.Fatalf("the error shows the password: %v", err)
			}
		})
	}
}

func testUser(mechanism string) SASL {
	return SASL{Mechanism: mechanism, User: os.Getenv("HOOKLOG_TEST_SASL_USER"), Password: os.Getenv("HOOKLOG_TEST_SASL_PASSWORD")}
}

// startTokenServer issues the unsigned JWTs that Kafka's default validator
// accepts, each with the requested scope and client id as its subject.
func startTokenServer(t *testing.T, secret string, issued *atomic.Int32) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		id, password, _ := r.BasicAuth()
		if password != secret || r.FormValue("grant_type") != "client_credentials" {
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = io.WriteString(w, `{"error":"invalid_client"}`)
			return
		}
		issued.Add(1)
		now, encode := time.Now().Unix(), base64.RawURLEncoding.EncodeToString
		claims := assert.Must(json.Marshal(map[string]any{"sub": id, "scope": r.FormValue("scope"), "iat": now - 60, "exp": now + 3600}))
		token := encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "."
		_ = json.MarshalWrite(w, map[string]any{"access_token": token, "token_type": "Bearer", "expires_in": 3600})
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestOAuthBearer(t *testing.T) {
	t.Parallel()
	var issued atomic.Int32
	cfg := secureConfig(t, lt.AuthorizedBrokers)
	cfg.SASL = testUser("OAUTHBEARER")
	cfg.SASL.TokenURL = startTokenServer(t, cfg.SASL.Password, &issued)
	cfg.SASL.Scopes, cfg.SASL.Extensions = []string{"kafka"}, map[string]string{"logicalCluster": "test"}
	useEveryClient(t, open(t, cfg))
	assert.Equal(t, issued.Load(), 1, "tokens issued for all connections")

	cfg.SASL.Scopes = []string{"other"}
	_ = expectOpenError(t, cfg, "SASL")
	cfg.SASL.Password = "not-the-secret"
	err := expectOpenError(t, cfg, "invalid_client")
	assert.True(t, !strings.Contains(err.Error(), cfg.SASL.Password), "the error shows the secret: %v", err)
}

func TestTheAuthorizerRejectsOtherPrefixes(t *testing.T) {
	cfg := secureConfig(t, lt.AuthorizedBrokers)
	cfg.SASL, cfg.Prefix = testUser("PLAIN"), "not-granted"
	lt.ExpectError(t, expectOpenError(t, cfg, "not-granted"), kerr.TopicAuthorizationFailed)
}

func TestIAMSignsWithTheDefaultCredentials(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "absent")
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "AKIDTEST", "AWS_SECRET_ACCESS_KEY": "test-secret", "AWS_SESSION_TOKEN": "test-session", "AWS_PROFILE": "",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": absent, "AWS_SHARED_CREDENTIALS_FILE": absent,
	} {
		t.Setenv(name, value)
	}
	mechanism := assert.Must(SASL{Mechanism: "aws_msk_iam"}.newMechanism())
	// This only signs the first message; it opens no connection.
	_, message, err := mechanism.Authenticate(t.Context(), "b-1.test.kafka.eu-west-1.amazonaws.com:9098")
	lt.Check(t, err)
	fields := assert.DecodeJSON[map[string]string](t, message)
	assert.Equal(t, mechanism.Name(), "AWS_MSK_IAM")
	assert.Equal(t, fields["x-amz-credential"], "AKIDTEST/"+fields["x-amz-date"][:8]+"/eu-west-1/kafka-cluster/aws4_request")
	assert.Equal(t, fields["x-amz-security-token"], "test-session")
}
