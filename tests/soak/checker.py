"""Holds what clients and servers saw to the relay's promises."""
import collections
import contextlib
import time

# In seconds. The benchmark holds a bystander to far less, on a machine that is otherwise quiet.
BYSTANDERS_PATIENCE = 2
RECOVERY = 1.5


class Call:
    def __init__(self, n, steps):
        self.n, self.steps, self.began = n, steps, time.monotonic()
        self.progress, self.has_gap, self.is_answered = 0, False, False


class Checker:
    def __init__(self):
        self.violations = collections.defaultdict(list)
        self.outcomes, self.visits = collections.Counter(), collections.Counter()
        self.lists = collections.Counter()
        self.n_calls = self.n_resumed = 0
        self.answered, self.refused = set(), set()
        self.n_excuses = self.excused_until = 0
        self.n_disturbances = self.disturbed_until = self.n_bystanders_calls = self.worst_delay = 0

    def violate(self, promise, detail):
        self.violations[promise].append(detail)

    def new_call(self, steps):
        self.n_calls += 1
        return Call(self.n_calls, steps)

    @contextlib.contextmanager
    def excusing(self):
        """Around a fault that may end a response with no answer: the loss of nginx or the front."""
        self.n_excuses += 1
        yield
        self.n_excuses -= 1
        # A client may take a moment to see that the connection that it has kept is gone.
        self.excused_until = time.monotonic() + 1

    @contextlib.contextmanager
    def disturbing(self, is_in_everyones_path):
        """Around a fault. Only one of nginx, the front or its own pool may reach the bystander."""
        self.n_disturbances += is_in_everyones_path
        try:
            yield
        finally:
            self.n_disturbances -= is_in_everyones_path
            if is_in_everyones_path:
                self.disturbed_until = time.monotonic() + RECOVERY

    def _was_disturbed(self, began):
        return self.n_disturbances or began < self.disturbed_until

    def take_list(self, began, is_whole):
        self.lists["whole" if is_whole else "short"] += 1
        if not is_whole and not self._was_disturbed(began):
            self.violate("short list", "it lacks the member that it must have")

    def take_bystanders(self, call):
        if self._was_disturbed(call.began):
            return
        self.n_bystanders_calls += 1
        self.worst_delay = max(self.worst_delay, delay := time.monotonic() - call.began)
        if call.n not in self.answered or delay > BYSTANDERS_PATIENCE:
            self.violate("bystander", f"call {call.n} has failed, or has taken {delay:.1f} s")

    def take(self, calls, message):
        """`calls` are one client's, by id. Every client uses the same ids."""
        params = message.get("params", {})
        if message.get("method") == "notifications/progress":
            self._take_progress(calls.get(params["progressToken"]), params)
        elif "method" not in message:
            self._take_answer(calls.get(message["id"]), message)

    def _take_progress(self, call, params):
        if not call or params["message"].split()[0] != str(call.n):
            self.violate("wrong caller", f"progress of call {params['message'][:12]}")
        elif params["progress"] <= call.progress or call.is_answered:
            self.violate("repeat", f"step {params['progress']} of call {call.n}")
        else:
            call.has_gap |= params["progress"] != call.progress + 1
            call.progress = params["progress"]

    def _take_answer(self, call, message):
        if not call:
            return self.violate("wrong caller", f"nobody has asked for {message}")
        if call.is_answered:
            return self.violate("repeat", f"a second answer to call {call.n}: {message}")
        call.is_answered = True

        if "error" in message:
            self.outcomes["error: " + message["error"]["message"].split(":")[0]] += 1
        elif message["result"].get("isError"):
            self.refuse(call, "told of lost state, or of a lacking credential")
        elif message["result"]["content"][0]["text"] != str(call.n):
            self.violate("wrong caller", f"call {call.n} got {message}")
        elif call.has_gap or call.progress != call.steps:
            self.violate("gap", f"call {call.n} has succeeded without all of its progress")
        else:
            self.answered.add(call.n)
            self.outcomes["answered"] += 1

    def refuse(self, call, how):
        """The relay has said that the call did not run."""
        self.refused.add(call.n)
        self.outcomes[how] += 1

    def lose(self, call, how, by_the_client=False):
        if by_the_client:
            self.outcomes["given up by its client"] += 1
        elif self.n_excuses or call.began < self.excused_until:
            self.outcomes["lost with nginx or the front"] += 1
        else:
            self.violate("unanswered", f"call {call.n}: {how}")

    def read_ledger(self, path):
        runs = collections.Counter(map(int, path.read_text().split()))
        for n in (n for n, times in runs.items() if times > 1):
            self.violate("ran twice", f"call {n}")
        for n in self.refused & runs.keys():
            self.violate("ran although refused", f"call {n}")
        for n in self.answered - runs.keys():
            self.violate("answered without running", f"call {n}")

    def check_service(self, n_faults):
        """An error is an answer too, so a relay could keep its promises and be of no use."""
        if self.outcomes["answered"] <= 0.9 * self.n_calls:
            self.violate("service", "a tenth of the calls have failed")
        if self.outcomes["error: Request timed out"] > n_faults:
            self.violate("service", "more calls have timed out than there were faults")
        if self.n_bystanders_calls == 0:
            self.violate("service", "the bystander was never watched")
        if self.visits["interrupted"] >= self.visits["completed"]:
            self.violate("service", "half of the visits to the portal have failed")
        if self.lists["whole"] <= self.lists.total() / 2:
            self.violate("service", "half of the crowd's lists have failed")
        if self.n_resumed == 0:
            self.violate("service", "no stream was resumed")
