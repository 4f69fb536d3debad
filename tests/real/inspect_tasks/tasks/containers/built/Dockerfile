FROM localhost/vftui-test-base:1
RUN echo built > /word
WORKDIR /tmp
