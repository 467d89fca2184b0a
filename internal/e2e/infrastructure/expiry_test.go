package infrastructure

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestAKeyAndTheKeysThatItMadeExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := testutil.NewFakeClockNode(t)
		workspace, expiry := n.CreateWorkspace(""), time.Now().Add(time.Minute).Truncate(time.Second)
		format := `{"name":"Temporary",%s,"expires_at":%q}`
		n.Expect(http.StatusUnprocessableEntity, "POST", workspace+"/api-keys", fmt.Sprintf(format, `"role":"admin"`, time.Now().Format(time.RFC3339)))
		operatorKey := testutil.Call[api.Key](n.Client, "POST", "/v1/operator-keys", fmt.Sprintf(format, `"scopes":["read"]`, expiry.Format(time.RFC3339)))
		parent := testutil.Call[api.Key](n.Client, "POST", workspace+"/api-keys", fmt.Sprintf(format, `"role":"admin"`, expiry.Format(time.RFC3339)))
		child := testutil.Call[api.Key](n.WithToken(parent.Token), "POST", workspace+"/api-keys", `{"name":"Child","role":"admin"}`)
		for _, status := range []int{http.StatusOK, http.StatusUnauthorized} {
			for _, key := range []api.Key{operatorKey, parent, child} {
				assert.True(t, key.ExpiresAt.Equal(expiry), "key %s expires at %s", key.Name, key.ExpiresAt)
				n.WithToken(key.Token).Expect(status, "GET", workspace, "")
			}
			time.Sleep(time.Minute)
		}
		assert.Equal(t, len(testutil.Call[api.APIKeyList](n.Client, "GET", workspace+"/api-keys", "").Keys), 0)
	})
}
