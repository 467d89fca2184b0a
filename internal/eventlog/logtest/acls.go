package logtest

import (
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// AuthorizedBrokers is the variable that names a SASL listener whose clients the authorizer restricts.
const AuthorizedBrokers = "HOOKLOG_TEST_AUTHORIZED_BROKERS"

// DocumentedACLs are the rows of the ACL table in docs/cluster.md.
var DocumentedACLs = []struct {
	Resource   string
	Operations []kadm.ACLOperation
	selectType func(*kadm.ACLBuilder, ...string) *kadm.ACLBuilder
}{
	{"topics", []kadm.ACLOperation{kadm.OpCreate, kadm.OpDescribe, kadm.OpDescribeConfigs, kadm.OpRead, kadm.OpWrite, kadm.OpDelete}, (*kadm.ACLBuilder).Topics},
	{"group", []kadm.ACLOperation{kadm.OpRead, kadm.OpDescribe}, (*kadm.ACLBuilder).Groups},
	{"transactional ids", []kadm.ACLOperation{kadm.OpWrite, kadm.OpDescribe}, (*kadm.ACLBuilder).TransactionalIDs},
}

// NewClient returns a Kafka client that is closed when the test ends.
func NewClient(t testing.TB, brokers []string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(brokers...), kgo.DisableClientMetrics())...)
	Check(t, err)
	t.Cleanup(client.Close)
	return client
}

// grantDocumentedACLs allows the SASL test user DocumentedACLs on the names that start with prefix.
func grantDocumentedACLs(t testing.TB, prefix string) {
	t.Helper()
	admin := kadm.NewClient(NewClient(t, strings.Split(os.Getenv("HOOKLOG_TEST_BROKERS"), ",")))
	for _, row := range DocumentedACLs {
		acls := kadm.NewACLs().Allow("User:" + os.Getenv("HOOKLOG_TEST_SASL_USER")).AllowHosts("*").ResourcePatternType(kadm.ACLPatternPrefixed)
		acls = row.selectType(acls, prefix).Operations(row.Operations...)
		results, err := admin.CreateACLs(Context(t), acls)
		Check(t, err)
		for _, result := range results {
			Check(t, result.Err)
		}
		// The broker applies ACLs a moment after the controller confirms them.
		for ctx, applied := Context(t), 0; applied < len(row.Operations); {
			described, err := admin.DescribeACLs(ctx, acls)
			Check(t, err)
			applied = 0
			for _, filter := range described {
				applied += len(filter.Described)
			}
		}
	}
}
