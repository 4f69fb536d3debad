#!/bin/bash
right=0
cmp /app/out/answer.txt /tests/expected.txt && test -f /logs/artifacts/hook.txt && right=1
echo "{\"reward\": $right, \"files\": $(find /app -type f | wc -l)}" > /logs/verifier/reward.json
