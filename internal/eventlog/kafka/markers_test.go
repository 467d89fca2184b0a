package kafka

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	lt "github.com/hooklog/hooklog/internal/eventlog/logtest"
)

// hang leaves a record without its marker, while the coordinator calls the
// transaction over and so does nothing about it at the next claim.
func hang(t *testing.T, state string) *Log {
	f := newFake(t)
	l := open(t, f.config())
	w := lt.Claim(t, l, 0)
	producer, epoch, err := w.(*writer).client.ProducerID(lt.Context(t))
	lt.Check(t, err)
	f.ControlKey(int16(kmsg.EndTxn), func(r kmsg.Request) (kmsg.Response, error, bool) { return r.ResponseKind(), nil, true })
	lt.Check(t, w.Commit(lt.Context(t), lt.Records(lt.In, "unmarked")))
	f.ControlKey(int16(kmsg.DescribeTransactions), func(r kmsg.Request) (kmsg.Response, error, bool) {
		resp := r.ResponseKind().(*kmsg.DescribeTransactionsResponse)
		resp.TransactionStates = []kmsg.DescribeTransactionsResponseTransactionState{
			{TransactionalID: "test.partition-0", State: state, ProducerID: producer, ProducerEpoch: epoch},
		}
		return resp, nil, true
	})
	f.ControlKey(int16(kmsg.InitProducerID), func(r kmsg.Request) (kmsg.Response, error, bool) {
		resp := r.ResponseKind().(*kmsg.InitProducerIDResponse)
		resp.ProducerID, resp.ProducerEpoch = producer, epoch
		return resp, nil, true
	})
	return l
}

func TestClaimHasMissingMarkersWritten(t *testing.T) {
	t.Parallel()
	for state, expected := range map[string][]string{"CompleteCommit": {"unmarked"}, "CompleteAbort": nil} {
		l := hang(t, state)
		lt.Claim(t, l, 0)
		lt.ExpectValues(t, lt.ReadAll(t, l, lt.In), expected...)
	}
}

func TestClaimDoesNotGuessAnOutcome(t *testing.T) {
	t.Parallel()
	if _, err := hang(t, "Empty").Claim(lt.Context(t), 0); err == nil || !strings.Contains(err.Error(), "hanging transaction on [{test.events.in [0]}]") {
		t.Fatalf("Claim returned %v", err)
	}
}
