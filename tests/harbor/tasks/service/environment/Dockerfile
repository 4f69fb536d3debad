FROM localhost/vftui-test-base:1
RUN mkdir -p -m 777 /srv/work
ENTRYPOINT ["sh", "-c", "(sleep 2; touch /tmp/ready) & exec \"$@\"", "entrypoint"]
