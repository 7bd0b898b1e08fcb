package rpc

import "testing"

func TestAStepWithAHeadStartIsNotAwaitedToItsEnd(t *testing.T) {
	release, result := make(chan struct{}), make(chan int)
	headStart(func(_ *call, n int) { <-release; result <- n })(nil, 7)
	close(release)
	if n := <-result; n != 7 {
		t.Errorf("the step got %d", n)
	}
}
