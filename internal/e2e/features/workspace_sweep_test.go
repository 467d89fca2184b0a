package features

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

func TestADeletedWorkspacesKeyIsSweptAndItsIDIsNotReused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testutil.NewFakeClockNode(t)
		deleted := s.CreateWorkspace(`"key":"deleted"`)
		s.CreateWorkspace(`"key":"kept"`)
		s.Expect(204, "DELETE", deleted, "")
		time.Sleep(time.Minute)
		s.Rebuild()
		names := s.Node.Env.Metadata.Names.List(domain.Operator)
		assert.Equal(t, []any{len(names), names[0].Key}, []any{1, "kept"})
		s.Expect(409, "POST", "/v1/workspaces", `{"id":1,"name":"n"}`)
		assert.Equal(t, s.CreateWorkspace(`"key":"deleted"`), "/v1/workspaces/3")
	})
}
