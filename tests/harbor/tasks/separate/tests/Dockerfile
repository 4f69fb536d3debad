FROM localhost/vftui-test-base:1
COPY test.sh expected.txt /tests/
