// The official Node.js client's scenarios. Each has a topic of its own, and a group of the same name.
'use strict';

const assert = require('node:assert/strict');
const { EventEmitter, on } = require('node:events');
const { writeFileSync } = require('node:fs');
const { setTimeout } = require('node:timers/promises');
const { ConsumeResult, FilterExpression, Producer, PushConsumer, SimpleConsumer } = require('rocketmq-client-nodejs');

const PATIENCE = 120_000;
const LONG = 600_000;
const [COMMIT, UNKNOWN] = [1, 0];
const SQL = 2;
const MAX_ATTEMPTS = 17;

const options = (accessSecret = process.env.SECRET_KEY) => ({
  endpoints: process.env.GRPC_ENDPOINT,
  namespace: '',
  // The default one is shared, and the first client to shut down closes it.
  logger: { debug() {}, info() {}, warn: console.warn, error: console.error },
  requestTimeout: PATIENCE,
  sessionCredentials: { accessKey: process.env.ACCESS_KEY, accessSecret },
});

async function started(test, client) {
  await client.startup();
  test.clients.push(client);
  return client;
}

/** Its checker commits "orphan", and does not know of any other. */
async function producerOf(test, topic) {
  const checker = { check: async (message) => (String(message.body) === 'orphan' ? COMMIT : UNKNOWN) };
  const producer = await started(test, new Producer({ ...options(), topics: [topic], checker }));
  const send = (body, more, transaction) => producer.send({ topic, body: Buffer.from(body), ...more }, transaction);
  return { producer, send };
}

async function consumerOf(test, topic, consumerGroup = topic, filter = '*') {
  const subscriptions = new Map([[topic, filter]]);
  const consumer = await started(test, new SimpleConsumer({ ...options(), consumerGroup, subscriptions }));
  const lease = async (millis = LONG) => (await consumer.receive(1, millis))[0] ?? lease(millis);
  const take = async () => {
    const message = await lease();
    await consumer.ack(message);
    return message;
  };
  const expect = async (...bodies) => {
    for (const body of bodies) assert.equal(String((await take()).body), body);
  };
  return { consumer, lease, take, expect };
}

/** Gives a function for the next body that the listener has seen. */
async function listen(test, topic, succeeds) {
  const emitter = new EventEmitter();
  const seen = on(emitter, 'body');
  const consume = async (message) => {
    emitter.emit('body', String(message.body));
    return succeeds(message) ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE;
  };
  const subscriptions = new Map([[topic, '*']]);
  await started(test, new PushConsumer({ ...options(), consumerGroup: topic, subscriptions, messageListener: { consume } }));
  return async () => (await seen.next()).value[0];
}

const scenarios = {
  async normal_message(test) {
    const [{ send }, { take }] = [await producerOf(test, 'node-normal'), await consumerOf(test, 'node-normal')];
    const sent = { tag: 'paid', keys: ['a', 'b'], properties: new Map([['colour', 'grün']]) };
    const { messageId } = await send('hello', sent);
    const got = await take();
    assert.deepEqual([got.messageId, String(got.body), Boolean(got.corrupted)], [messageId, 'hello', false]);
    assert.deepEqual({ tag: got.tag, keys: got.keys, properties: got.properties }, sent);
  },

  // The client takes no reply over 4 MiB, so suites/grpc.py receives it by remoting.
  async largest_message(test) {
    const [{ send }, { lease }] = [await producerOf(test, 'node-largest'), await consumerOf(test, 'node-largest')];
    await send(Uint8Array.from({ length: 4 << 20 }, (_, at) => at % 251));
    await assert.rejects(lease(), /larger than max .* vs\.? 4194304/);
  },

  async fifo_messages(test) {
    const [{ send }, { lease, expect }] = [await producerOf(test, 'node-order'), await consumerOf(test, 'node-order')];
    for (const body of ['1', '2']) await send(body, { messageGroup: 'order-7' });
    assert.equal((await lease(1000)).messageGroup, 'order-7');
    await expect('1', '2');
  },

  async delay_and_recall(test) {
    const [{ producer, send }, { expect }] = [await producerOf(test, 'node-delay'), await consumerOf(test, 'node-delay')];
    const { messageId, recallHandle } = await send('never', { delay: LONG });
    assert.equal((await producer.recallMessage('node-delay', recallHandle)).messageId, messageId);
    await assert.rejects(producer.recallMessage('node-delay', recallHandle), /delivered or recalled/);
    const due = (Math.floor(Date.now() / 1000) + 2) * 1000;
    await send('later', { deliveryTimestamp: new Date(due) });
    await expect('later');
    assert.ok(Date.now() >= due);
  },

  async transactions(test) {
    const [{ producer, send }, { expect }] = [await producerOf(test, 'node-half'), await consumerOf(test, 'node-half')];
    for (const [body, end] of [['rolled back', 'rollback'], ['committed', 'commit'], ['orphan']]) {
      const transaction = producer.beginTransaction();
      await send(body, {}, transaction);
      await transaction[end]?.();
    }
    await expect('committed', 'orphan');
  },

  async changed_invisible_time(test) {
    const { send } = await producerOf(test, 'node-lease');
    const { consumer, lease, take } = await consumerOf(test, 'node-lease');
    await send('again');
    await consumer.changeInvisibleDuration(await lease(), 1000);
    assert.equal((await take()).deliveryAttempt, 2);
  },

  async filters(test) {
    const { send } = await producerOf(test, 'node-filter');
    for (const tag of ['a', 'b', 'c']) await send(tag, { tag });
    await (await consumerOf(test, 'node-filter', 'node-tags', 'b || x')).expect('b');
    await (await consumerOf(test, 'node-filter', 'node-sql', new FilterExpression("TAGS = 'c'", SQL))).expect('c');
  },

  async push_consumer_retries(test) {
    const { send } = await producerOf(test, 'node-push');
    const next = await listen(test, 'node-push', (message) => message.deliveryAttempt > 1);
    await send('flaky');
    assert.deepEqual([await next(), await next()], ['flaky', 'flaky']);
  },

  async fifo_push_consumer_gives_up(test) {
    const { send } = await producerOf(test, 'node-fifo');
    for (const body of ['poison', 'next']) await send(body, { messageGroup: 'order-7' });
    const next = await listen(test, 'node-fifo', (message) => String(message.body) !== 'poison');
    for (const body of [...Array(MAX_ATTEMPTS).fill('poison'), 'next']) assert.equal(await next(), body);
    await (await consumerOf(test, '%DLQ%node-fifo', 'node-dead')).expect('poison');
  },

  async starts_with_many_topics(test) {
    const producer = await started(test, new Producer({ ...options(), topics: ['node-1', 'node-2', 'node-3', 'node-4'] }));
    assert.equal((await producer.send({ topic: 'node-4', body: Buffer.from('hello') })).offset, 0);
  },

  async wrong_key() {
    const producer = new Producer({ ...options('wrong'), topics: ['node-normal'] });
    await assert.rejects(producer.startup(), (error) => /access key/.test(error.cause.cause));
  },
};

async function attempt([scenario, run]) {
  const [test, start] = [{ clients: [] }, Date.now()];
  const whole = run(test).then(() => Promise.all(test.clients.map((client) => client.shutdown())));
  const late = setTimeout(PATIENCE).then(() => assert.fail('it took too long'));
  const failure = await Promise.race([whole, late]).then(() => null, (error) => String(error.stack));
  return { scenario, seconds: (Date.now() - start) / 1000, failure };
}

// Not node:test, which would wait for ever for what the client leaves running after its shutdown.
Promise.all(Object.entries(scenarios).map(attempt)).then((outcomes) => {
  writeFileSync('outcomes.json', JSON.stringify(outcomes));
  process.exit();
});
